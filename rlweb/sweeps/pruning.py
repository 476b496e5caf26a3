"""Early stopping: scores each configuration at the rungs, and stops those that fall behind."""

from dataclasses import replace
from functools import cached_property
from statistics import fmean

from django.db import transaction
from django.db.models import F

from rlweb.metrics import outcomes
from rlweb.metrics.outcomes import FAILED, Curve, Goal, Outcome
from rlweb.runs.models import Run
from rlweb.runs.services import actions as runs
from rlweb.sweeps import launching, leaderboard, searching, selectors
from rlweb.sweeps.models import Configuration, Sweep


def prune(sweep: Sweep) -> None:
    rungs = _Rungs(sweep)
    for configuration, own_runs in rungs.runs.items():
        while rungs.is_at_next(configuration):
            rung = len(configuration.rungs)
            if not (found := rungs.outcomes_at(configuration, rung)):
                break
            values = [value for value, _ in found if value is not None]
            has_more = configuration.launched < configuration.seeds or any(
                run.is_live for run in own_runs
            )
            configuration.is_pruned = has_more and rungs.is_behind(configuration, rung)
            configuration.rungs = [*configuration.rungs, fmean(values) if values else None]
            if not _store_rung(sweep, configuration):
                return


class _Rungs:
    """A sweep's runs as they stood at each rung. Points are read only once one is to be judged."""

    def __init__(self, sweep: Sweep) -> None:
        assert sweep.plan.budget
        self.sweep = sweep
        self.runs = selectors.runs_by_configuration(sweep)
        self.axis, budget = sweep.plan.budget
        self.steps = [share * budget for share in searching.RUNGS]
        self.lower_is_better = sweep.plan.options.better == "lower"

    @cached_property
    def curves(self) -> dict[Run, Curve]:
        all_runs = [run for own in self.runs.values() for run in own]
        curves = outcomes.curves_of(all_runs, selectors.metric_of(self.sweep, all_runs), self.axis)
        return dict(zip(all_runs, curves, strict=True))

    @cached_property
    def goal(self) -> Goal | None:
        return outcomes.shared_goal(self.curves.values(), lower_is_better=self.lower_is_better)

    def is_at_next(self, configuration: Configuration) -> bool:
        """Returns whether enough of its runs have begun, and all of those are at its next rung."""
        if configuration.is_pruned or len(configuration.rungs) == len(self.steps):
            return False
        own = self.runs[configuration]
        step = self.steps[len(configuration.rungs)]
        begun = sum(bool(run.iteration) or not run.is_live for run in own)
        if begun < min(configuration.seeds, max(2, configuration.seeds / 2)):
            return False  # One seed may be unlucky.
        return not any(
            run.is_live and run.iteration and getattr(run, self.axis) < step for run in own
        )

    def outcomes_at(self, configuration: Configuration, rung: int) -> list[Outcome]:
        """Returns the outcomes of its runs at a rung.

        There are none while only failures are known and other seeds are under way.
        """
        own = self.runs[configuration]
        step = self.steps[rung]
        found = [outcome for run in own if (outcome := self._outcome(run, step)) is not None]
        is_early = set(found) == {FAILED} and any(run.is_live and run.iteration for run in own)
        return [] if is_early else found

    def _outcome(self, run: Run, step: float) -> Outcome | None:
        """Returns a run's outcome at a step, or None if it has none yet.

        Only means of a full window count, so a run may be scored by its first of those.
        """
        curve = self.curves[run]
        if curve.has_failed and curve.end <= step:
            return FAILED
        is_full = curve.x > curve.short_until
        if not is_full.any() or not (curve.is_finished or getattr(run, self.axis) >= step):
            return None
        value = replace(curve, x=curve.x[is_full], y=curve.y[is_full]).value_at(step)
        steps = curve.steps_to(self.goal)
        return Outcome(value, steps if steps is not None and steps <= step else None)

    def is_behind(self, configuration: Configuration, rung: int) -> bool:
        judged = [other for other in self.runs if len(other.rungs) > rung]
        groups = [
            found for other in [*judged, configuration] if (found := self.outcomes_at(other, rung))
        ]
        merits = leaderboard.merits(groups, self.lower_is_better)
        order = sorted(merits)
        return searching.should_prune([order.index(merit) for merit in merits])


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
