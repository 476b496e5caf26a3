"""Whether one group of runs is better than another, in a sentence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rlweb.comparing import statistics
from rlweb.comparing.statistics import Estimate

UNITS = {"env_steps": "{} env steps", "iteration": "iteration {}", "wall_time": "{} s"}


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray
    env: str
    seed: str
    """Runs of a group that share one are not independent, and count as one."""
    is_finished: bool = True


@dataclass(frozen=True)
class Verdict:
    sentence: str
    budgets: dict[str, float] = field(default_factory=dict)
    """By environment: the x at which its runs were scored."""
    seeds: tuple[int, int] = (0, 0)
    iqms: tuple[Estimate, ...] = ()
    """Over several environments, of scores scaled from 0 to 1 within each."""
    improvement: Estimate | None = None
    """The chance that a seed of the first group is better than one of the second."""
    p_value: float | None = None
    intervals_hold: bool = False
    """False with so few seeds that the intervals may cover less than 90%."""
    left_out: int = 0
    """Runs with no finite value there, or on an environment that the other group lacks."""


def _budget(sides: Sequence[Sequence[Curve]]) -> float:
    """The furthest that all reach. One that failed or has just begun must not drag it down."""
    enough = min(max(each.x[-1] for each in side) for side in sides) / 2
    every = (each for side in sides for each in side)
    return float(min(each.x[-1] for each in every if each.is_finished or each.x[-1] >= enough))


def _scores(curves: Sequence[Curve], at: float) -> np.ndarray:
    by_seed = defaultdict(list)
    for each in curves:
        by_seed[each.seed].append(np.interp(at, each.x, each.y))
    return np.array([np.mean(each) for each in by_seed.values()])


def verdict_on(
    groups: Mapping[str, Sequence[Curve]],
    *,
    lower_is_better: bool = False,
    at: float | None = None,
    axis: str = "env_steps",
) -> Verdict:
    """Of two groups, by name."""
    first, second = groups
    by_env: defaultdict[str, tuple[list[Curve], list[Curve]]] = defaultdict(lambda: ([], []))
    for side, curves in enumerate(groups.values()):
        for each in curves:
            if (known := np.isfinite(each.y)).any():
                is_finished = each.is_finished and known[-1]
                finite = replace(each, x=each.x[known], y=each.y[known], is_finished=is_finished)
                by_env[each.env][side].append(finite)
    if not by_env:
        return Verdict("No run of these groups has this metric.")
    ours, theirs, budgets, counted = [], [], {}, 0
    for env, sides in by_env.items():
        budget = at if at is not None else _budget(sides) if all(sides) else -np.inf
        there = [[each for each in side if each.x[0] <= budget <= each.x[-1]] for side in sides]
        if all(there):
            budgets[env] = budget
            ours.append(_scores(there[0], budget))
            theirs.append(_scores(there[1], budget))
            counted += sum(map(len, there))
    if not budgets:
        return Verdict(
            "These groups have no environment and step in common at which to compare them."
        )
    if len(budgets) > 1:
        for a, b in zip(ours, theirs, strict=True):
            low, span = min(*a, *b), np.ptp([*a, *b]) or 1
            a[:], b[:] = (a - low) / span, (b - low) / span
    ranked = (theirs, ours) if lower_is_better else (ours, theirs)
    chance, p_value = (
        statistics.bootstrap(statistics.improvement, *ranked),
        statistics.p_value(*ranked),
    )
    counts = (sum(map(len, ours)), sum(map(len, theirs)))
    if not statistics.could_tell(ours, theirs):
        sentence = f"With {counts[0]} against {counts[1]}, there are too few seeds to tell."
    elif p_value > 1 - statistics.LEVEL:
        sentence = f"These seeds show no clear difference between {first} and {second}."
    else:
        better, worse = (first, second) if chance.value > 0.5 else (second, first)
        share = max(chance.value, 1 - chance.value)
        sentence = f"{better} is better than {worse}: its seed wins in {share:.0%} of pairs."
        if len(places := set(budgets.values())) == 1:
            sentence = f"At {UNITS[axis].format(f'{round(max(places)):,}')}, {sentence}"
    return Verdict(
        sentence,
        budgets,
        counts,
        tuple(statistics.bootstrap(statistics.iqm, each) for each in (ours, theirs)),
        chance,
        p_value,
        min(map(len, [*ours, *theirs])) >= statistics.BOOTSTRAP_HOLDS_FROM,
        sum(map(len, groups.values())) - counted,
    )
