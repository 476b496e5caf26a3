"""Curves across seeds, and whether one group of runs is better than another.

The scores of a group are one array for each environment, with a value for each seed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

LEVEL = 0.95
TRIM = 0.25
GRID = 200
RESAMPLES = 5000
BOOTSTRAP_HOLDS_FROM = 10
"""With fewer seeds than this, a 95% bootstrap interval may cover less than 90%."""

Scores = Sequence[np.ndarray]


def interval(values: np.ndarray, trim: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's trimmed mean, and the half width of Tukey and McLaughlin's interval.

    With no trimming, that is Student's. It is NaN for one value.
    """
    from scipy import stats

    count = len(values)
    ordered = np.sort(values, axis=0)
    cut = int(trim * count)
    kept = ordered[cut : count - cut]
    if len(kept) < 2:
        return kept.mean(axis=0), np.full(values.shape[1:], np.nan)
    squares = np.clip(ordered, kept[0], kept[-1]).var(axis=0) * count
    error = np.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return kept.mean(axis=0), stats.t.ppf((1 + LEVEL) / 2, len(kept) - 1) * error


def band(
    runs_by_seed: Sequence[Sequence[tuple[np.ndarray, ...]]],
    trim: float = 0,
    within: tuple[float, float] = (-math.inf, math.inf),
) -> dict[str, np.ndarray]:
    """Returns the centre of the seeds' curves, with its confidence interval, on a common grid.

    A run counts only from its first finite point to its last.
    """
    finite = [
        [(x[known], y[known]) for x, y in runs if (known := np.isfinite(y)).any()]
        for runs in runs_by_seed
    ]
    ends = [float(x[at]) for runs in finite for x, _ in runs for at in (0, -1)]
    low = max(min(ends, default=math.inf), within[0])
    high = min(max(ends, default=-math.inf), within[1])
    marks = [end for end in ends if low <= end <= high][:GRID]
    grid = np.unique([*np.linspace(low, high, GRID), *marks] if low <= high else [])
    table = np.full((len(finite), len(grid)), np.nan)
    for row, runs in zip(table, finite, strict=True):
        if runs:
            repeats = np.array([np.interp(grid, x, y, np.nan, np.nan) for x, y in runs])
            counts = np.isfinite(repeats).sum(axis=0)
            np.divide(np.nansum(repeats, axis=0), counts, out=row, where=counts > 0)
    seeds = np.isfinite(table).sum(axis=0)
    centre, half = np.full((2, len(grid)), np.nan)
    ordered = np.sort(table, axis=0)  # NaN goes last.
    for count in np.unique(seeds[seeds > 0]):
        centre[seeds == count], half[seeds == count] = interval(
            ordered[:count, seeds == count], trim
        )
    return {
        "x": grid,
        "centre": centre,
        "low": centre - half,
        "high": centre + half,
        "seeds": seeds,
    }


def iqm(scores: Scores) -> np.ndarray:
    """Returns the interquartile mean over all environments. Seeds are along the last axis."""
    from scipy import stats

    return stats.trim_mean(np.concatenate(scores, axis=-1), TRIM, axis=-1)


def improvement(ours: Scores, theirs: Scores) -> np.ndarray:
    """Returns the chance that a seed of ours beats one of theirs, on a random environment."""
    from scipy import stats

    def chance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        count = a.shape[-1]
        ranks = stats.rankdata(np.concatenate([a, b], axis=-1), axis=-1)
        return (ranks[..., :count].sum(axis=-1) - count * (count + 1) / 2) / (count * b.shape[-1])

    return np.mean([chance(a, b) for a, b in zip(ours, theirs, strict=True)], axis=0)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def bootstrap(
    statistic: Callable[..., np.ndarray], *groups: Scores, resamples: int = RESAMPLES
) -> Estimate:
    """Returns a statistic with its stratified bootstrap interval.

    Seeds are drawn anew within each environment and group (Agarwal et al. 2021).
    """
    rng = np.random.default_rng(0)
    drawn = [[rng.choice(scores, (resamples, len(scores))) for scores in group] for group in groups]
    low, high = np.quantile(statistic(*drawn), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(float(statistic(*groups)), float(low), float(high))


def could_tell(ours: Scores, theirs: Scores) -> bool:
    """Returns whether there are enough seeds for any result to be significant.

    Three against three are too few: even winning every pair is too likely by chance.
    """
    ways = math.prod(math.comb(len(a) + len(b), len(a)) for a, b in zip(ours, theirs, strict=True))
    return ways >= 2 / (1 - LEVEL) and min(map(len, [*ours, *theirs])) > 1


def p_value(ours: Scores, theirs: Scores) -> float:
    """Returns the p-value of the chance of improvement, by a permutation test.

    Seeds are shuffled between the groups, which is right for few seeds too.
    """
    from scipy import stats

    rng = np.random.default_rng(0)
    chances = []
    for a, b in zip(ours, theirs, strict=True):
        ranks = np.tile(stats.rankdata(np.concatenate([a, b])), (RESAMPLES, 1))
        wins = rng.permuted(ranks, axis=1)[:, : len(a)].sum(axis=1) - len(a) * (len(a) + 1) / 2
        chances.append(wins / (len(a) * len(b)))
    by_chance = np.abs(np.mean(chances, axis=0) - 0.5)
    as_extreme = by_chance >= abs(improvement(ours, theirs) - 0.5) - 1e-12
    return float(as_extreme.sum() + 1) / (RESAMPLES + 1)
