"""The one place where a job, and with it its run, changes state."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from rlweb.celery import app
from rlweb.runs.models import LIVE, Job, Run, State

NUDGE_EVERY_S = 0.25


@transaction.atomic
def move(job: Job, sources: Iterable[str], target: str, reason: str = "", **fields: Any) -> bool:
    """Moves a job, and its run, to the `target` state, and returns whether it did.

    Nothing changes if the stored job is no longer in one of `sources`.
    """
    changes = {"state": target, "reason": reason, **fields}
    if target not in LIVE:
        changes["ended_at"] = timezone.now()
    if not Job.objects.filter(pk=job.pk, state__in=sources).update(**changes):
        return False
    for name, value in changes.items():
        setattr(job, name, value)
    if job.run_id and job.kind == Job.Kind.TRAIN:
        Run.objects.filter(pk=job.run_id).update(state=target, reason=reason)
    return True


def explain(job: Job, state: State, reason: str) -> None:
    """Gives a new reason why a job is in this state, if it still is."""
    if reason != job.reason:
        move(job, [state], state, reason)


@transaction.atomic
def move_queued(jobs: QuerySet[Job], target: str, reason: str, **fields: Any) -> None:
    """Does what `move` does, in three queries, to those of these jobs that are still queued."""
    locked = jobs.filter(state=State.QUEUED).select_for_update(of=["self"]).order_by("pk")
    moved = Job.objects.filter(pk__in=list(locked.values_list("pk", flat=True)))
    if target not in LIVE:
        fields["ended_at"] = timezone.now()
    moved.update(state=target, reason=reason, **fields)
    runs = Run.objects.filter(pk__in=moved.filter(kind=Job.Kind.TRAIN).values("run"))
    runs.update(state=target, reason=reason)


def explain_queued(reasons: Mapping[Job, str]) -> None:
    """Writes only the reasons that have changed, and all that are alike at once."""
    changed = defaultdict(list)
    for job, reason in reasons.items():
        if reason != job.reason:
            changed[reason].append(job.pk)
    for reason, ids in changed.items():
        move_queued(Job.objects.filter(pk__in=ids), State.QUEUED, reason)


def nudge(task: str = "rlweb.scheduler.tasks.reconcile") -> None:
    """Asks the worker to run a scheduled task as soon as this transaction commits.

    A burst of changes sends one message. The schedule makes up for any that is left out or lost.
    """

    def send() -> None:
        if cache.add(f"nudged:{task}", True, NUDGE_EVERY_S):
            app.send_task(task, expires=2 * settings.RECONCILE_EVERY_S)

    transaction.on_commit(send, robust=True)
