"""The one place where a job, and with it its run, changes state."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.utils import timezone

from rlweb.celery import app
from rlweb.runs.models import LIVE, Job, Run, State


@transaction.atomic
def move(job: Job, sources: Iterable[str], target: str, reason: str = "", **fields: Any) -> bool:
    """False, with nothing changed, if the stored job is no longer in one of `sources`."""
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
    """Give a new reason for a job's being in this state, if it still is."""
    if reason != job.reason:
        move(job, [state], state, reason)


def nudge() -> None:
    """Reconcile once this transaction is in. The schedule makes up for a lost message."""
    transaction.on_commit(lambda: app.send_task("rlweb.runs.tasks.reconcile"), robust=True)
