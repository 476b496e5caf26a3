from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce

from rlweb.accounts.models import User
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import deleted_runs_of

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


def deleted_sweeps_of(user: User) -> list[dict[str, object]]:
    """Returns a row for each, the latest first."""
    runs = deleted_runs_of(user).filter(_WENT_WITH_ITS_SWEEP)
    sweeps = runs.values("kept_until", "project", sweep=F(_SWEEP), title=F(f"{_SWEEP}__name"))
    checkpoint_size = F("jobs__checkpoints__size") + F("jobs__checkpoints__buffer_size")
    totals = sweeps.annotate(runs=Count("pk", distinct=True), size=Sum(checkpoint_size, default=0))
    return [dict(row) for row in totals.order_by("-kept_until")]


def ticked(user: User, run_ids: list[int], sweep_ids: list[int]) -> QuerySet[Run]:
    """Returns these deleted runs, and those that went with these sweeps."""
    of_sweeps = Q(**{f"{_SWEEP}__in": sweep_ids}) & _WENT_WITH_ITS_SWEEP
    runs = deleted_runs_of(user)
    return runs.filter(Q(pk__in=run_ids) | Q(pk__in=runs.filter(of_sweeps))).defer("spec", "notes")
