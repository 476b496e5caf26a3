"""The distribution of an evaluation's returns, with its wins, draws and losses."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from rlweb.policies import games
from rlweb.runs.models import Job
from trainer.report.job_kinds import PlayOptions
from trainer.spec.opponents import is_zero_sum

_MOST_BINS = 30


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    count: int


@dataclass(frozen=True)
class Distribution:
    """An evaluation's statistics. Those of returns leave out any that is not finite."""

    count: int
    not_finite: int
    mean: float
    standard_error: float | None
    deviation: float | None
    minimum: float
    median: float
    maximum: float
    length_mean: float
    module_means: dict[str, float]
    """Each module's mean return, over its agents and the episodes."""
    bins: list[Bin]
    matchups: list[dict[str, Any]]
    """The wins, draws and losses of each module that learns, against each that it met."""
    headline: dict[str, Any] | None
    """In a zero-sum game, whose mean return says nothing: the matchup that stands for it."""
    copies: int
    """The episodes that repeat a greedy game. No matchup counts them, nor a zero-sum figure."""
    is_zero_sum: bool

    @property
    def tallest(self) -> int:
        return max(bar.count for bar in self.bins)


def distribution_of(job: Job) -> Distribution | None:
    """Returns an evaluation's statistics so far, or None until it has a finite return."""
    spec = job.parsed_spec
    played = list(job.outcomes.all())
    if not played:  # An export or a server has none, and options of another type.
        return None
    options = PlayOptions(**job.options)
    distinct = played if options.explore else games.without_copies(played)
    matchups = games.matchups_in(distinct, spec)
    headline = None
    is_known_zero_sum = spec.self_play or (job.run and job.run.is_zero_sum)
    is_contest = bool(is_known_zero_sum or is_zero_sum(map(games.returns_of, played)))
    if matchups and is_contest:
        headline = games.headline_of(distinct, spec, options.opponent, matchups)
    outcomes = distinct if headline else played
    returns = np.array([outcome.total_return for outcome in outcomes])
    returns = returns[np.isfinite(returns)]
    if not len(returns):
        return None
    by_module = defaultdict(list)
    for outcome in outcomes:
        for agent in outcome.agents:
            if agent["return"] is not None:
                by_module[agent["module"]].append(agent["return"])
    deviation = float(returns.std(ddof=1)) if len(returns) > 1 else None
    return Distribution(
        count=len(returns),
        not_finite=len(outcomes) - len(returns),
        mean=float(returns.mean()),
        standard_error=None if deviation is None else deviation / len(returns) ** 0.5,
        deviation=deviation,
        minimum=float(returns.min()),
        median=float(np.median(returns)),
        maximum=float(returns.max()),
        length_mean=float(np.mean([outcome.length for outcome in outcomes])),
        module_means={name: float(np.mean(values)) for name, values in by_module.items()},
        bins=_bins(returns),
        matchups=matchups,
        headline=headline,
        copies=len(played) - len(distinct),
        is_zero_sum=is_contest,
    )


def _bins(returns: np.ndarray) -> list[Bin]:
    low, high = float(returns.min()), float(returns.max())
    if np.isclose(low, high, rtol=1e-9, atol=0):
        return [Bin(low, high, len(returns))]
    counts, edges = np.histogram(returns, min(_MOST_BINS, round(2 * len(returns) ** 0.5)))
    return [
        Bin(start, end, count)
        for (start, end), count in zip(pairwise(edges.tolist()), counts.tolist(), strict=True)
    ]
