"""Runs' settings side by side, defaults included."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rlweb.runs.conditions import defaults
from rlweb.runs.indexing import text_of
from rlweb.runs.models import Run, SettingValue
from trainer.spec.table import SEED


def settings_by_run(
    runs: Sequence[Run], paths: Sequence[str] | None = None
) -> dict[int, dict[str, str]]:
    """By run: every path that any of them sets, unless some are asked for.

    An imported run has only what its folder gave, since RLlib's defaults have changed.
    """
    rows = SettingValue.objects.filter(run__in=[run.pk for run in runs])
    given: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for pk, path, text in (rows if paths is None else rows.filter(path__in=paths)).values_list(
        "run", "path", "text"
    ):
        given[pk][path] = text
    wanted = sorted({path for each in given.values() for path in each}) if paths is None else paths
    unset = {
        algorithm: {
            path: text_of(defaults(algorithm)[path])
            for path in wanted
            if path in defaults(algorithm)
        }
        for algorithm in {run.algorithm for run in runs if run.is_launched}
    }
    return {
        run.pk: {"algorithm": run.algorithm, "env": run.env}
        | (unset[run.algorithm] | {SEED: str(run.seed)} if run.is_launched else {})
        | given[run.pk]
        for run in runs
    }


def differing(values: dict[int, dict[str, str]]) -> list[str]:
    """First those that most runs have."""
    paths = Counter(path for each in values.values() for path in each)
    found = [path for path in paths if len({each.get(path) for each in values.values()}) > 1]
    return sorted(found, key=lambda path: (-paths[path], path == SEED))
