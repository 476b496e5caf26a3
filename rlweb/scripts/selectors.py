from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from rlweb.accounts.access import AnyRequest, permitted_or_404
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.accounts.selectors import projects_of
from rlweb.runs.models import LIVE, Job
from rlweb.scripts.models import Script


def scripts_of(user: User) -> QuerySet[Script]:
    """Returns their projects' scripts. One that has ended is deleted and restored with its runs."""
    children = Job.objects.filter(parent=OuterRef("job"))
    is_kept = (
        Q(job__state__in=LIVE) | ~Exists(children) | Exists(children.filter(run__is_deleted=False))
    )
    return Script.objects.filter(is_kept, project__in=projects_of(user)).select_related("job")


def script_or_404(request: AnyRequest, pk: int) -> Script:
    return permitted_or_404(request, scripts_of(user_of(request)), pk=pk)


def with_run_counts(scripts: QuerySet[Script]) -> QuerySet[Script]:
    kept = Q(job__children__run__is_deleted=False)
    return scripts.annotate(run_count=Count("job__children__run", filter=kept, distinct=True))
