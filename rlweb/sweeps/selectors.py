import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from django.db.models import F, QuerySet

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.metrics.selectors import series_of
from rlweb.runs import scores
from rlweb.runs.models import Run, State
from rlweb.runs.selectors import with_training_jobs
from rlweb.sweeps.models import Configuration, Sweep
from rlweb.web.rest import finite
from trainer.spec.opponents import WIN_RATE


def sweeps_of(user: User) -> QuerySet[Sweep]:
    return Sweep.objects.filter(project__in=projects_of(user)).order_by("-pk")


def sweep_or_404(request: access.Asking, pk: int) -> Sweep:
    return access.found(request, sweeps_of(user_of(request)), pk=pk)


def runs_in(sweep: Sweep) -> QuerySet[Run]:
    return Run.objects.filter(trial__configuration__sweep=sweep).order_by("pk")


def runs_by_configuration(sweep: Sweep) -> dict[Configuration, list[Run]]:
    """Returns every configuration that has been drawn, with its runs in their order."""
    runs = with_training_jobs(runs_in(sweep)).defer("spec", "notes", "sparkline")
    by_id: defaultdict[int, list[Run]] = defaultdict(list)
    for run in runs.annotate(configuration_id=F("trial__configuration")):
        by_id[run.configuration_id].append(run)
    return {configuration: by_id[configuration.pk] for configuration in sweep.configurations.all()}


def metrics_of(sweep: Sweep) -> defaultdict[str, str]:
    """Returns the metric that ranks the sweep's runs on each environment."""
    if chosen := sweep.plan.options.metric:
        return defaultdict(lambda: chosen)
    votes: Counter[str] = Counter()  # Each job judges by its own episodes, and one may be wrong.
    reported = runs_in(sweep).filter(episode_count__gt=0)
    for env, is_zero_sum in reported.values_list("env", "is_zero_sum"):
        votes[env] += 1 if is_zero_sum else -1
    return defaultdict(lambda: scores.RETURN, dict.fromkeys(+votes, WIN_RATE))


def score_at(run: Run, metric: str, axis: str, up_to: float) -> float | None:
    """Returns the metric's last finite value by then, or else its first of a full window."""
    x, y = series_of(run, [metric], axis)[metric]
    if short_until := scores.last_short_iteration(run, metric):
        iterations, _ = series_of(run, [metric], "iteration")[metric]
        first = np.searchsorted(iterations, short_until, side="right")
        x, y = x[first:], y[first:]
    known = y[np.isfinite(y) & (x <= max(up_to, x[0] if len(x) else 0))]
    return float(known[-1]) if len(known) else None


def _last_of(run: Run, metric: str) -> tuple[float, bool] | None:
    """The metric's last finite value, and whether NaN or infinity came after it."""
    if metric == WIN_RATE:
        return None if run.win_rate is None else (run.win_rate, False)
    if metric == scores.RETURN and (last := finite(run.return_mean)) is not None:
        return last, False
    _, y = series_of(run, [metric], "iteration")[metric]
    known = np.isfinite(y)
    return (float(y[known][-1]), not known[-1]) if known.any() else None


@dataclass(frozen=True)
class Standing:
    configuration: Configuration
    runs: list[Run]
    scores: list[float]
    """Of its finished runs. Until one has a score, of all that have not failed."""
    is_provisional: bool
    has_diverged: bool
    has_short_window: bool
    """One of its scores is the mean of a window that is not full."""
    rank: int | None = None
    """Among those on its environment."""

    @property
    def env(self) -> str:
        return self.runs[0].env if self.runs else ""

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.scores)) if self.scores else None

    @property
    def standard_error(self) -> float | None:
        count = len(self.scores)
        return float(np.std(self.scores, ddof=1) / count**0.5) if count > 1 else None

    @property
    def is_complete(self) -> bool:
        own = self.configuration
        return own.launched >= own.seeds and not any(run.is_live for run in self.runs)


def _standing_of(
    configuration: Configuration, runs: list[Run], metrics: Mapping[str, str]
) -> Standing:
    able = (run for run in runs if run.state != State.FAILED and run.iteration)
    lasts = {run: last for run in able if (last := _last_of(run, metrics[run.env]))}
    finished = [run for run in lasts if run.state == State.FINISHED]
    counted = finished or list(lasts)
    return Standing(
        configuration,
        runs,
        scores=[lasts[run][0] for run in counted],
        is_provisional=bool(counted) and not finished,
        has_diverged=any(lasts[run][1] for run in counted),
        has_short_window=any(scores.short_window(run, metrics[run.env]) for run in counted),
    )


def standings_of(sweep: Sweep) -> list[Standing]:
    """Returns them by environment, the best first.

    Those that diverged or were stopped early come later. A short window does not: where lasting
    longer is better, the best runs are those with the fewest episodes.
    """
    options, metrics = sweep.plan.options, metrics_of(sweep)
    found = [
        _standing_of(configuration, runs, metrics)
        for configuration, runs in runs_by_configuration(sweep).items()
    ]
    sign = -1 if options.better == "higher" else 1

    def order(each: Standing) -> tuple[Any, ...]:
        is_behind = each.has_diverged or each.configuration.is_pruned
        return each.mean is None, each.env, is_behind, sign * (each.mean or 0)

    ranks: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    return [
        replace(each, rank=next(ranks[each.env])) if each.scores else each
        for each in sorted(found, key=order)
    ]
