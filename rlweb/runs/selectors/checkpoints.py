"""Finds checkpoints, and their sizes."""

from django.db.models import F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce

from rlweb.accounts.access import AnyRequest, permitted_or_404
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.artifacts.store import store
from rlweb.runs.models import Checkpoint, Job, Run
from rlweb.runs.selectors.runs import NOT_SUPERSEDED, runs_of

UNTRUSTED = (
    "This checkpoint was made outside rlweb, and loading it runs whatever code is in it. "
    "An administrator must trust it first, on its page."
)


def total_bytes(path: str = "", only: Q | None = None) -> Sum:
    """Returns an aggregate of checkpoints' sizes, with their replay buffers'.

    From another model, `path` is the lookup that leads to the checkpoints.
    """
    prefix = f"{path}__" if path else ""
    return Sum(F(f"{prefix}size") + F(f"{prefix}buffer_size"), filter=only, default=0)


def checkpoint_bytes() -> Coalesce:
    """Returns an annotation for runs: the size of their checkpoints and replay buffers."""
    own = Checkpoint.objects.filter(job__run=OuterRef("pk")).values("job__run")
    size = Subquery(own.annotate(total=total_bytes()).values("total"))
    return Coalesce(size, 0)


def checkpoints_of(user: User) -> QuerySet[Checkpoint]:
    return Checkpoint.objects.filter(job__run__in=runs_of(user)).select_related("job__run")


def checkpoint_or_404(request: AnyRequest, pk: int) -> Checkpoint:
    return permitted_or_404(request, checkpoints_of(user_of(request)), pk=pk)


def checkpoints_of_run(run: Run) -> QuerySet[Checkpoint]:
    """Returns a run's checkpoints, newest first, with those that are superseded."""
    found = Checkpoint.objects.filter(job__run=run).select_related("job").order_by("-pk")
    return found.defer("job__effective_config", "job__layers", "job__spec", "job__traceback")


def latest_checkpoint_of(run: Run) -> Checkpoint | None:
    return checkpoints_of_run(run).filter(NOT_SUPERSEDED).first()


def replay_buffer_size_for(job: Job) -> int:
    """Returns the bytes of the buffer that the job starts with, or 0.

    A fork starts with none, since its environment, its rewards or its kind of buffer may differ.
    """
    start = job.start_checkpoint
    if start is None or job.kind != Job.Kind.TRAIN or start.job.run_id != job.run_id:
        return 0
    return start.buffer_size if start.buffer_path and store().exists(start.buffer_path) else 0
