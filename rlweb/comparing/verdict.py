"""Whether one group of runs is better than another, in a sentence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rlweb.comparing import statistics
from rlweb.comparing.statistics import Estimate

Curve = tuple[np.ndarray, ...]
Seeds = Sequence[tuple[str, Curve]]
"""Each run's environment, and its curve."""


@dataclass(frozen=True)
class Verdict:
    sentence: str
    budgets: dict[str, float] = field(default_factory=dict)
    """By environment: the x at which its runs were scored, which is the furthest that all reach."""
    seeds: tuple[int, int] = (0, 0)
    iqms: tuple[Estimate, ...] = ()
    """Over several environments, of scores scaled from 0 to 1 within each."""
    improvement: Estimate | None = None
    """The chance that a seed of the first group is better than one of the second."""
    p_value: float | None = None
    intervals_hold: bool = False
    """False with so few seeds that the intervals may cover less than 90%."""
    left_out: int = 0
    """Runs with no finite value, or on an environment that the other group lacks."""


def verdict_on(groups: Mapping[str, Seeds], *, lower_is_better: bool = False) -> Verdict:
    """Of two groups, by name."""
    first, second = groups
    by_env: defaultdict[str, tuple[list[Curve], list[Curve]]] = defaultdict(lambda: ([], []))
    for side, seeds in enumerate(groups.values()):
        for env, (x, y) in seeds:
            if (known := np.isfinite(y)).any():
                by_env[env][side].append((x[known], y[known]))
    ours, theirs, budgets = [], [], {}
    for env, sides in by_env.items():
        curves = [*sides[0], *sides[1]]
        budget = min(float(x[-1]) for x, _ in curves) if all(sides) else -np.inf
        if all(x[0] <= budget for x, _ in curves):
            budgets[env] = budget
            ours.append(np.array([np.interp(budget, x, y) for x, y in sides[0]]))
            theirs.append(np.array([np.interp(budget, x, y) for x, y in sides[1]]))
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
    return Verdict(
        sentence,
        budgets,
        counts,
        tuple(statistics.bootstrap(statistics.iqm, each) for each in (ours, theirs)),
        chance,
        p_value,
        min(map(len, [*ours, *theirs])) >= statistics.BOOTSTRAP_HOLDS_FROM,
        sum(map(len, groups.values())) - sum(counts),
    )
