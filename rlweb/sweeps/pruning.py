"""Early stopping: scores each configuration at the rungs, and stops those that fall behind."""

from collections.abc import Sequence
from statistics import fmean

from django.db import transaction
from django.db.models import F

from rlweb.runs import services as runs
from rlweb.runs.models import Run
from rlweb.sweeps import launching, searching, selectors
from rlweb.sweeps.models import Configuration, Sweep


def prune(sweep: Sweep) -> None:
    configurations = selectors.runs_by_configuration(sweep)
    for configuration, own_runs in configurations.items():
        while (score := _score_at_next_rung(sweep, configuration, own_runs)) is not None:
            configuration.rungs = [*configuration.rungs, score]
            has_more = configuration.launched < configuration.seeds or any(
                run.is_live for run in own_runs
            )
            others = [other for other in configurations if other != configuration]
            configuration.is_pruned = has_more and searching.should_prune(
                sweep, configuration, others
            )
            if not _store_rung(sweep, configuration):
                return


def _score_at_next_rung(
    sweep: Sweep, configuration: Configuration, own_runs: Sequence[Run]
) -> float | None:
    """A configuration is at a rung once enough of its runs have begun, and all of those are."""
    if configuration.is_pruned or len(configuration.rungs) == len(searching.RUNGS):
        return None
    heard = sum(bool(run.iteration) or not run.is_live for run in own_runs)
    if heard < min(configuration.seeds, max(2, configuration.seeds / 2)):
        return None  # One seed may be unlucky.
    assert sweep.plan.budget
    axis, budget = sweep.plan.budget
    rung = searching.RUNGS[len(configuration.rungs)] * budget
    begun = [run for run in own_runs if run.iteration]
    if any(run.is_live and getattr(run, axis) < rung for run in begun):
        return None
    metrics = selectors.metrics_of(sweep)
    found = (selectors.score_at(run, metrics[run.env], axis, rung) for run in begun)
    scores = [score for score in found if score is not None]
    return fmean(scores) if scores else None


@transaction.atomic
def _store_rung(sweep: Sweep, configuration: Configuration) -> bool:
    """Returns False if another worker has already judged this rung."""
    launching.lock(sweep)
    stored = sweep.configurations.filter(pk=configuration.pk)
    if len(stored.get().rungs) >= len(configuration.rungs):
        return False
    stored.update(rungs=configuration.rungs)
    if configuration.is_pruned:
        stored.update(is_pruned=True, seeds=F("launched"))
        share = searching.RUNGS[len(configuration.rungs) - 1]
        reason = f"Stopped early: others did better at {share:.0%} of the budget."
        runs.stop_all(Run.objects.filter(trial__configuration=configuration), None, reason)
    return True
