from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import QuerySet

from rlweb.accounts.models import User
from rlweb.policies import games
from rlweb.runs.models import Job
from rlweb.runs.selectors.runs import runs_of
from trainer.report.job_kinds import PlayOptions
from trainer.spec.opponents import is_zero_sum

_MOST_BINS = 30


def uses_of(user: User) -> QuerySet[Job]:
    """Evaluations, recordings, exports and servers, the newest first."""
    kinds = [kind for kind in Job.Kind if kind.declaration.uses_checkpoint]
    found = Job.objects.filter(run__in=runs_of(user), kind__in=kinds)
    return found.select_related("model").order_by("-pk")


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    count: int


@dataclass(frozen=True)
class Distribution:
    """Of the returns that are finite."""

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
    """Over episodes and over a module's agents."""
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
        return max(each.count for each in self.bins)


def distribution_of(job: Job) -> Distribution | None:
    spec, played = job.parsed_spec, list(job.outcomes.all())
    options = PlayOptions(**job.options)
    distinct = played if options.explore else games.without_copies(played)
    matchups, headline = games.matchups_in(distinct, spec), None
    is_known = spec.self_play or (job.run and job.run.is_zero_sum)
    is_contest = bool(is_known or is_zero_sum(map(games.returns_of, played)))
    if matchups and is_contest:
        headline = games.headline_of(distinct, spec, options.opponent, matchups)
    outcomes = distinct if headline else played
    returns = np.array([each.total_return for each in outcomes])
    returns = returns[np.isfinite(returns)]
    if not len(returns):
        return None
    by_module = defaultdict(list)
    for part in (part for each in outcomes for part in each.agents if part["return"] is not None):
        by_module[part["module"]].append(part["return"])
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
        length_mean=float(np.mean([each.length for each in outcomes])),
        module_means={name: float(np.mean(each)) for name, each in by_module.items()},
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
        Bin(*each)
        for each in zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False)
    ]
