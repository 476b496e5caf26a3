import math
from dataclasses import dataclass

import numpy as np
from django.db.models import QuerySet

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.metrics.selectors import series_of
from rlweb.runs.models import Run, State
from rlweb.sweeps.models import Configuration, Sweep
from rlweb.web.rest import finite


def sweeps_of(user: User) -> QuerySet[Sweep]:
    return Sweep.objects.filter(project__in=projects_of(user)).order_by("-pk")


def sweep_or_404(request: access.Asking, pk: int) -> Sweep:
    return access.found(request, sweeps_of(user_of(request)), pk=pk)


def runs_in(sweep: Sweep) -> QuerySet[Run]:
    return Run.objects.filter(trial__configuration__sweep=sweep).order_by("pk")


def score_of(
    run: Run, metric: str, axis: str = "iteration", up_to: float = math.inf
) -> float | None:
    """The metric's last finite value."""
    if metric == "return_mean" and up_to == math.inf and finite(run.return_mean) is not None:
        return run.return_mean
    x, y = series_of(run, [metric], axis)[metric]
    known = y[np.isfinite(y) & (x <= max(up_to, x[0] if len(x) else 0))]
    return float(known[-1]) if len(known) else None


@dataclass(frozen=True)
class Standing:
    configuration: Configuration
    runs: list[Run]
    scores: list[float]
    """Of its runs that have one and have not failed."""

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


def standings_of(sweep: Sweep) -> list[Standing]:
    """The best first. Those that were stopped early come after those that were not."""
    options, found = sweep.plan.options, []
    for each in sweep.configurations.prefetch_related("trials__run__jobs"):
        runs = sorted((trial.run for trial in each.trials.all()), key=lambda run: run.pk)
        scores = (score_of(run, options.metric) for run in runs if run.state != State.FAILED)
        found.append(Standing(each, runs, [score for score in scores if score is not None]))
    sign = -1 if options.better == "higher" else 1
    return sorted(
        found, key=lambda s: (s.mean is None, s.configuration.is_pruned, sign * (s.mean or 0))
    )
