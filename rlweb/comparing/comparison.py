"""What a comparison shows of its runs, on the Compare page and in a report."""

from dataclasses import asdict
from typing import Any

from rlweb.comparing import choosing, groups
from rlweb.comparing.marks import marks_of_all
from rlweb.comparing.settings import differing, settings_by_run
from rlweb.metrics import statistics
from rlweb.metrics.outcomes import AXIS_NAMES
from rlweb.runs.models import Run
from rlweb.web.errors import InvalidInput
from trainer.spec.fields.field_overrides import SEED


class Comparison:
    """Runs, grouped as a valid `GroupQuery` asks."""

    def __init__(self, runs: list[Run], query: dict[str, Any]) -> None:
        self.runs = runs
        self.query = groups.with_default_metric(query, runs)
        self.values = settings_by_run(runs)
        self.grouped: dict[str, list[Run]] = {}
        self.not_grouped = ""
        try:
            if query["group"] and runs:
                self.grouped = groups.groups_of(runs, query["group"])
        except InvalidInput as error:  # The only runs that had the setting may have been deleted.
            self.not_grouped = " ".join(error.errors["group"])
        coloured = self.grouped.values() or [[run] for run in runs]
        self.places = {run.pk: place for place, members in enumerate(coloured) for run in members}

    def context(self) -> dict[str, Any]:
        """Returns what `cautions.html` needs, and under `data` what the charts do."""
        within = (
            differing({run.pk: self.values[run.pk] for run in members})
            for members in self.grouped.values()
        )
        mixed = sorted({path for paths in within for path in paths} - {SEED, "env"})
        return {
            "query": self.query,
            "missing": choosing.missing_from(self.runs, self.query),
            "not_grouped": self.not_grouped,
            "groups": list(self.grouped),
            "cautions": groups.cautions_on(self.grouped),
            "mixed": mixed[:5],
            "is_live": any(run.is_live for run in self.runs),
            "data": {
                **{name: self.query[name] for name in ("metric", "x", "smooth", "centre")},
                "runs": [{"id": run.pk, "name": run.name} for run in self.runs],
                "groups": list(self.grouped),
                "changes": marks_of_all(self.runs, self.query["x"], self.places),
            },
        }

    def verdict_context(self) -> dict[str, Any]:
        """Returns what else `verdict_figures.html` needs."""
        verdict = groups.verdict_of(self.grouped, self.query)
        pair = groups.pair_in(self.grouped, self.query)
        figures = (verdict.seeds, verdict.iqms, verdict.missed_goal) if verdict else ((),)
        return {
            "pair": pair,
            "verdict": verdict and asdict(verdict),
            "sides": list(zip(pair, *figures, strict=False)),
            "axis_name": AXIS_NAMES[self.query["x"]],
            "holds_from": statistics.BOOTSTRAP_HOLDS_FROM,
        }
