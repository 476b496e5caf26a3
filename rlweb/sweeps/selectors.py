from collections import defaultdict
from collections.abc import Sequence

from django.db.models import F, QuerySet

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.metrics.outcomes import goal_metric
from rlweb.runs.models import Run
from rlweb.runs.selectors import scores
from rlweb.runs.selectors.runs import with_training_jobs
from rlweb.sweeps.models import Configuration, Sweep, Trial
from trainer.spec.opponents import WIN_RATE


def sweeps_of(user: User) -> QuerySet[Sweep]:
    return Sweep.objects.filter(project__in=projects_of(user)).order_by("-pk")


def sweep_or_404(request: access.AnyRequest, pk: int) -> Sweep:
    return access.permitted_or_404(request, sweeps_of(user_of(request)), pk=pk)


def runs_in(sweep: Sweep) -> QuerySet[Run]:
    return Run.objects.filter(trial__configuration__sweep=sweep).order_by("pk")


def trials_in(sweep: Sweep) -> QuerySet[Trial]:
    trials = Trial.objects.filter(configuration__sweep=sweep, run__is_deleted=False)
    return trials.select_related("run").defer("run__spec", "run__built").order_by("pk")


def runs_by_configuration(sweep: Sweep) -> dict[Configuration, list[Run]]:
    """Returns every configuration that has been drawn, with its runs in their order."""
    runs = with_training_jobs(runs_in(sweep)).defer("spec", "notes", "sparkline")
    by_id: defaultdict[int, list[Run]] = defaultdict(list)
    for run in runs.annotate(configuration_id=F("trial__configuration")):
        by_id[run.configuration_id].append(run)
    return {configuration: by_id[configuration.pk] for configuration in sweep.configurations.all()}


def metric_of(sweep: Sweep, runs: Sequence[Run]) -> str:
    """Returns the metric that ranks these of the sweep's runs, which share an environment."""
    # Each job judges by its own episodes whether the game is zero-sum, and one may be wrong.
    votes = sum(1 if run.is_zero_sum else -1 for run in runs if run.episode_count)
    headline = WIN_RATE if votes > 0 else scores.RETURN
    return sweep.plan.options.metric or goal_metric(runs) or headline
