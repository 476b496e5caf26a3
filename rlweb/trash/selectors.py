from django.db.models import Count, F, Q, QuerySet

from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.runs.models import Run
from rlweb.runs.selectors.checkpoints import checkpoint_bytes, total_bytes
from rlweb.runs.selectors.runs import deleted_runs_of
from rlweb.sweeps.models import Sweep

_SWEEP = "trial__configuration__sweep"
_WENT_WITH_ITS_SWEEP = Q(**{f"{_SWEEP}__kept_until": F("kept_until")})


def runs_deleted_singly(user: User) -> QuerySet[Run]:
    """Returns the runs deleted apart from a sweep, latest first, with their checkpoints' `size`."""
    runs = deleted_runs_of(user)
    runs = runs.exclude(pk__in=runs.filter(_WENT_WITH_ITS_SWEEP))
    runs = runs.select_related("project").defer("spec", "notes")
    return runs.annotate(size=checkpoint_bytes()).order_by("-kept_until", "-pk")


def deleted_sweeps_of(user: User) -> QuerySet[Sweep]:
    """Returns the deleted sweeps, latest first, each with the count and size of its runs."""
    run = "configurations__trials__run"
    went_with_it = Q(**{f"{run}__kept_until": F("kept_until")})
    sweeps = Sweep.with_deleted.filter(project__in=projects_of(user)).exclude(kept_until=None)
    return sweeps.annotate(
        runs=Count(run, distinct=True, filter=went_with_it),
        size=total_bytes(f"{run}__jobs__checkpoints", only=went_with_it),
    ).order_by("-kept_until")


def selected(user: User, run_ids: list[int], sweep_ids: list[int]) -> QuerySet[Run]:
    """Returns these deleted runs, and those that went with these sweeps."""
    of_sweeps = Q(**{f"{_SWEEP}__in": sweep_ids}) & _WENT_WITH_ITS_SWEEP
    runs = deleted_runs_of(user)
    return runs.filter(Q(pk__in=run_ids) | Q(pk__in=runs.filter(of_sweeps))).defer("spec", "notes")
