from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce

from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import deleted_runs_of
from rlweb.sweeps.models import Sweep

_SWEEP = "trial__configuration__sweep"
_WENT_WITH_ITS_SWEEP = Q(**{f"{_SWEEP}__kept_until": F("kept_until")})


def runs_deleted_singly(user: User) -> QuerySet[Run]:
    """Returns the latest first, each with the `size` of its checkpoints."""
    own = Checkpoint.objects.filter(job__run=OuterRef("pk")).values("job__run")
    size = Subquery(own.annotate(total=Sum(F("size") + F("buffer_size"))).values("total"))
    runs = deleted_runs_of(user)
    runs = runs.exclude(pk__in=runs.filter(_WENT_WITH_ITS_SWEEP))
    runs = runs.select_related("project").defer("spec", "notes")
    return runs.annotate(size=Coalesce(size, 0)).order_by("-kept_until", "-pk")


def deleted_sweeps_of(user: User) -> QuerySet[Sweep]:
    """Returns the latest first, each with the count and the size of the runs that went with it."""
    run = "configurations__trials__run"
    went_with_it = Q(**{f"{run}__kept_until": F("kept_until")})
    saved = f"{run}__jobs__checkpoints"
    sweeps = Sweep.with_deleted.filter(project__in=projects_of(user)).exclude(kept_until=None)
    return sweeps.annotate(
        runs=Count(run, distinct=True, filter=went_with_it),
        size=Sum(F(f"{saved}__size") + F(f"{saved}__buffer_size"), filter=went_with_it, default=0),
    ).order_by("-kept_until")


def ticked(user: User, run_ids: list[int], sweep_ids: list[int]) -> QuerySet[Run]:
    """Returns these deleted runs, and those that went with these sweeps."""
    of_sweeps = Q(**{f"{_SWEEP}__in": sweep_ids}) & _WENT_WITH_ITS_SWEEP
    runs = deleted_runs_of(user)
    return runs.filter(Q(pk__in=run_ids) | Q(pk__in=runs.filter(of_sweeps))).defer("spec", "notes")
