"""Finds the run that already holds a trial, whether it was imported or reported."""

import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import Max, Q

from rlweb.accounts.models import Project
from rlweb.imports.models import ImportedTrial
from rlweb.metrics.selectors import pieces_of, series_of_each
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import with_training_jobs
from rlweb.runs.selectors.scores import RETURN
from trainer.conversion.trials import Trial
from trainer.report.events import Iteration

_CLOCKS = ("timestamp", "time_total_s")

Clocks = tuple[float | None, ...]
"""When Tune made a result, and how long the trial had trained by then, to the last digit."""


def clocks_of(result: Iteration) -> Clocks:
    return tuple(result.metrics.get(name) for name in _CLOCKS)


def key_of(trial: Trial, first: Iteration, project: Project) -> str:
    """Returns a digest of the trial's first result. Other trials may have it too."""
    marks: list[object] = [*clocks_of(first)]
    marks += [first.metrics.get(name) for name in ("training_iteration", RETURN)]
    if None in clocks_of(first):
        marks.append(trial.folder.name)
    if not project.is_default:
        marks.append(project.pk)
    return hashlib.sha256(repr(marks).encode()).hexdigest()


def next_number(key: str) -> int:
    """Returns the number for a new import with this key.

    Ask before looking for an earlier import. Two requests that race then collide on the number.
    """
    highest = ImportedTrial.objects.filter(key=key).aggregate(Max("number"))["number__max"]
    return 0 if highest is None else highest + 1


def earlier_import(
    trial: Trial, first: Iteration, project: Project, params_digest: str
) -> ImportedTrial | None:
    """Returns the import of this very trial, among those that began as it does or have its id."""
    key = key_of(trial, first, project)
    has_clocks = None not in clocks_of(first)
    alike = Q(key=key)
    if trial.trial_id:  # A spreadsheet that rounds the first result changes the key.
        alike |= Q(trial_id=trial.trial_id, run__project=project)
    candidates = ImportedTrial.objects.filter(alike, run__is_deleted=False).order_by("pk")
    for known in candidates.select_related("run"):
        # Population-based training rewrites a trial's params.json, so an id goes before it.
        ours, theirs = (known.trial_id, trial.trial_id)
        if not (ours and theirs):
            ours = known.params_digest
            theirs = params_digest
            if has_clocks and known.run.name == trial.folder.name[:120]:
                ours = theirs  # Someone has edited the params.json in that folder.
        if (ours == theirs or not (ours and theirs)) and _has_its_results(known, trial):
            return known
    return None


def _has_its_results(known: ImportedTrial, trial: Trial) -> bool:
    """Returns whether the run and the trial agree on each iteration that both have."""
    stored = _points_of(known.run)
    for result in itertools.islice(trial.iterations(), known.results_read):
        point = (result.env_steps, result.wall_time, result.metrics.get(RETURN))
        if result.iteration in stored and not any(
            _agree(point, other) for other in stored[result.iteration]
        ):
            return False
    return True


def _agree(one: Iterable[float | None], other: Iterable[float | None]) -> bool:
    """Compares two results loosely.

    A spreadsheet rounds a number, and a progress.csv may lack one that result.json has.
    """
    return all(
        math.isclose(a, b, rel_tol=1e-8) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(one, other, strict=True)
        if a is not None and b is not None
    )


def _points_of(run: Run) -> dict[int, list[tuple[float | None, ...]]]:
    """Returns the env steps, time and return of each iteration, which a restore may repeat."""
    metric = run.metrics.filter(name=RETURN).first()
    points = defaultdict(list)
    for piece in pieces_of(run, superseded=True):
        column = piece.columns.get(metric.pk) if metric else None
        returns = dict(zip(column[0].tolist(), column[1].tolist(), strict=True)) if column else {}
        for position, (iteration, *axes) in enumerate(piece.axes.tolist()):
            points[iteration].append((*axes, returns.get(position)))
    return points


class ReportedRuns:
    """The runs that scripts have reported to a project."""

    def __init__(self, project: Project) -> None:
        reported = Run.objects.filter(project=project, origin=Run.Origin.REPORTED)
        runs = list(with_training_jobs(reported).defer("spec", "notes"))
        self._with_no_results = [run for run in runs if not run.iteration]
        self._by_first_clocks: dict[Clocks, Run] = {
            tuple(float(series[name][1][0]) for name in _CLOCKS): run
            for run, series in zip(runs, series_of_each(runs, _CLOCKS, "iteration"), strict=True)
            if all(len(series[name][1]) for name in _CLOCKS)
        }

    def of(self, trial: Trial, clocks: Sequence[Clocks]) -> Run | None:
        """Returns the run that reported the trial whose results have these clocks.

        A trial that Tune restored has reported a run for each start, and the last one goes on.
        """
        begun = (self._by_first_clocks.get(result_clocks) for result_clocks in reversed(clocks))
        named = (run for run in self._with_no_results if f"_{trial.trial_id}_" in run.name)
        return next(filter(None, itertools.chain(begun, named if trial.trial_id else ())), None)
