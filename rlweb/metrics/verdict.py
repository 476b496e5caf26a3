"""Whether one group of runs is better than another, in a sentence."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rlweb.metrics import outcomes, statistics
from rlweb.metrics.outcomes import FAILED, Curve, Goal, Outcome
from rlweb.metrics.statistics import Estimate

Side = dict[Curve, Outcome]


@dataclass(frozen=True)
class Verdict:
    sentence: str
    budgets: dict[str, float] = field(default_factory=dict)
    """By environment: the x at which its runs were scored, or up to which they were timed."""
    seeds: tuple[int, ...] = (0, 0)
    iqms: tuple[Estimate, ...] = ()
    """Each group's interquartile mean of the metric, or of the steps to the goal.

    Over several environments, the scores are first scaled from 0 to 1.
    """
    improvement: Estimate | None = None
    """The chance that a seed of the first group is better than one of the second."""
    p_value: float | None = None
    intervals_hold: bool = False
    """False with so few seeds that the intervals may cover less than 90%."""
    left_out: int = 0
    """Runs that have no value there and did not fail, or whose environment one group lacks."""
    failed: tuple[int, ...] = (0, 0)
    """How many of each group's seeds failed or ended in NaN."""
    goals: dict[str, str] = field(default_factory=dict)
    """By environment: the goal, where runs are ranked by the steps to it."""
    missed_goal: tuple[int, ...] = (0, 0)
    """How many of each group's seeds did not reach it. The true mean is then above its `iqms`."""
    better: str | None = None
    """The better group, unless the seeds cannot tell."""


@dataclass(frozen=True)
class Scoring:
    """The outcomes of two groups' runs on one environment."""

    sides: list[Side]
    step: float
    goal: Goal | None
    lower_is_better: bool

    def ranks(self) -> list[np.ndarray]:
        """Returns each group's ranks by seed. Higher is better."""
        both = self.sides[0] | self.sides[1]
        ranks = outcomes.ranks_of(list(both.values()), lower_is_better=self.lower_is_better)
        return self._by_seed(dict(zip(both, ranks, strict=True)))

    def scores(self) -> list[np.ndarray]:
        """Returns each group's scores by seed. A run that has none gets the worst."""
        both = self.sides[0] | self.sides[1]
        if self.goal:
            worst = self.step
            found = {curve: both[curve].steps for curve in both}
        else:
            worst = outcomes.worst_value(both, lower_is_better=self.lower_is_better)
            found = {curve: both[curve].value for curve in both}
        return self._by_seed(
            {curve: worst if score is None else score for curve, score in found.items()}
        )

    def _by_seed(self, numbers: Mapping[Curve, float]) -> list[np.ndarray]:
        found = []
        for side in self.sides:
            by_seed = defaultdict(list)
            for curve in side:
                by_seed[curve.seed].append(numbers[curve])
            found.append(np.array([np.mean(repeats) for repeats in by_seed.values()]))
        return found


def _far_enough(sides: Sequence[Sequence[Curve]], at_goal: Container[Curve]) -> float:
    """Returns how far an unfinished run must have come to have a say in the common step.

    Once most of each group are done, none has: a straggler would pull the verdict back to a
    step at which the order may be another.
    """
    groups = [
        not_failed
        for side in sides
        if (not_failed := [curve for curve in side if not curve.has_failed])
    ]
    done = (sum(curve.is_finished or curve in at_goal for curve in group) for group in groups)
    if all(count > len(group) / 2 for count, group in zip(done, groups, strict=True)):
        return math.inf
    return min(max(curve.end for curve in group) for group in groups) / 2


def _scoring(
    sides: Sequence[Sequence[Curve]], lower_is_better: bool, at: float | None
) -> Scoring | None:
    """Returns None if the groups cannot be compared on this environment."""
    curves = [curve for side in sides for curve in side]
    not_failed = [curve for curve in curves if not curve.has_failed]
    goal = outcomes.shared_goal(curves, lower_is_better=lower_is_better) if at is None else None
    steps = {curve: x for curve in not_failed if (x := curve.steps_to(goal)) is not None}
    short_of_goal = [curve for curve in not_failed if curve not in steps]
    step = outcomes.common_step(short_of_goal, _far_enough(sides, steps)) if at is None else at
    if step == math.inf:
        step = max((curve.end for curve in curves), default=-math.inf)
    # Where some might yet reach the goal, being ahead on the metric says nothing of who is first.
    is_open = bool(steps) and (
        max(steps.values()) > step
        or any(not curve.is_finished and curve.end >= step for curve in short_of_goal)
    )

    def outcome_of(curve: Curve) -> Outcome | None:
        if curve.has_failed and (at is None or curve.end <= at):
            return FAILED
        if steps.get(curve, math.inf) <= step:
            return Outcome(curve.value_at(step), steps[curve])
        if curve.end < step or not (steps or curve.x[0] <= step):
            return None
        return Outcome(0 if is_open else curve.value_at(step))

    if not math.isfinite(step):
        return None
    scored = [
        {curve: found for curve in side if (found := outcome_of(curve)) is not None}
        for side in sides
    ]
    # Failures alone stand for a group only if it has no other run, such as one that is queued.
    is_known = (
        len(found) == len(side) > 0 or set(found.values()) - {FAILED}
        for found, side in zip(scored, sides, strict=True)
    )
    if not all(is_known) or not any(len(curve.x) for side in scored for curve in side):
        return None
    return Scoring(scored, step, goal if steps else None, lower_is_better)


def is_clearly_better(
    ours: Sequence[Curve], theirs: Sequence[Curve], *, lower_is_better: bool
) -> bool:
    """Tells whether the verdict on these groups, which share one environment, would name ours."""
    scoring = _scoring([ours, theirs], lower_is_better, None)
    if scoring is None:
        return False
    first, second = ([ranks] for ranks in scoring.ranks())
    return bool(
        statistics.could_tell(first, second)
        and statistics.improvement(first, second) > 0.5
        and statistics.p_value(first, second) <= 1 - statistics.LEVEL
    )


def verdict_on(
    groups: Mapping[str, Sequence[Curve]],
    *,
    lower_is_better: bool = False,
    at: float | None = None,
    axis: str = "env_steps",
) -> Verdict:
    """Compares two groups, given by name. With `at`, it goes by the metric there, goal or not."""
    names = list(groups)
    curves = [curve for group in groups.values() for curve in group]
    scorings = {}
    for env in dict.fromkeys(curve.env for curve in curves):
        sides = [[curve for curve in group if curve.env == env] for group in groups.values()]
        if scoring := _scoring(sides, lower_is_better, at):
            scorings[env] = scoring
    if not scorings:
        sentence = "These groups have no environment and step in common at which to compare them."
        if not any(len(curve.x) for curve in curves):
            sentence = "No run of these groups has this metric."
        failed = tuple(
            _count_seeds([curve for curve in group if curve.has_failed])
            for group in groups.values()
        )
        return Verdict(" ".join([sentence, *_failures(groups, failed)]), failed=failed)

    counted: list[Side] = [{}, {}]
    for scoring in scorings.values():
        for side, scored in zip(counted, scoring.sides, strict=True):
            side.update(scored)
    seeds = tuple(_count_seeds(list(side)) for side in counted)
    failed = tuple(
        _count_seeds([curve for curve in side if side[curve] == FAILED]) for side in counted
    )
    ours, theirs = zip(*(scoring.ranks() for scoring in scorings.values()), strict=True)
    chance = statistics.bootstrap(statistics.improvement, ours, theirs)
    p_value = statistics.p_value(ours, theirs)
    better = None
    basis = _basis(list(scorings.values()), axis)
    if not statistics.could_tell(ours, theirs):
        sentence = f"With {seeds[0]} against {seeds[1]}, there are too few seeds to tell."
    elif p_value > 1 - statistics.LEVEL:
        sentence = f"{basis}, these seeds show no clear difference between {' and '.join(names)}."
    else:
        better, worse = names if chance.value > 0.5 else reversed(names)
        share = max(chance.value, 1 - chance.value)
        sentence = (
            f"{basis}, {better} is better than {worse}: its seed wins in {share:.0%} of pairs."
        )
    return Verdict(
        " ".join([sentence, *_failures(groups, failed)]),
        budgets={env: scoring.step for env, scoring in scorings.items()},
        seeds=seeds,
        iqms=_iqms(list(scorings.values())),
        improvement=chance,
        p_value=p_value,
        intervals_hold=min(map(len, [*ours, *theirs])) >= statistics.BOOTSTRAP_HOLDS_FROM,
        left_out=len(curves) - sum(map(len, counted)),
        failed=failed,
        goals={env: str(scoring.goal) for env, scoring in scorings.items() if scoring.goal},
        missed_goal=tuple(
            _count_seeds(
                [curve for curve in side if scorings[curve.env].goal and side[curve].steps is None]
            )
            for side in counted
        ),
        better=better,
    )


def _count_seeds(curves: Sequence[Curve]) -> int:
    return len({(curve.env, curve.seed) for curve in curves})


def _failures(groups: Mapping[str, Sequence[Curve]], failed: Sequence[int]) -> list[str]:
    return [
        describe_failures(name, count, _count_seeds(curves))
        for (name, curves), count in zip(groups.items(), failed, strict=True)
        if count
    ]


def describe_failures(name: str, failed: int, seeds: int) -> str:
    noun = "seed" if seeds == 1 else "seeds"
    return f"{failed:,} of {seeds:,} {noun} of {name} failed or ended in NaN."


def _basis(scorings: Sequence[Scoring], axis: str) -> str:
    bases = {
        f"By {outcomes.AXIS_NAMES[axis]} to {scoring.goal}"
        if scoring.goal
        else f"At {outcomes.describe_step(scoring.step, axis)}"
        for scoring in scorings
    }
    return bases.pop() if len(bases) == 1 else f"Over {len(scorings)} environments"


def _iqms(scorings: Sequence[Scoring]) -> tuple[Estimate, ...]:
    pairs = [_scaled(scoring) if len(scorings) > 1 else scoring.scores() for scoring in scorings]
    return tuple(statistics.bootstrap(statistics.iqm, group) for group in zip(*pairs, strict=True))


def _scaled(scoring: Scoring) -> list[np.ndarray]:
    """Returns scores from 0 to 1. Steps to a goal are turned to point the way the metric does."""
    sign = -1 if scoring.goal and not scoring.lower_is_better else 1
    groups = [sign * scores for scores in scoring.scores()]
    both = np.concatenate(groups)
    return [(scores - both.min()) / (np.ptp(both) or 1) for scores in groups]
