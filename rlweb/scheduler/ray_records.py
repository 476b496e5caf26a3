"""Removes what Ray keeps of jobs that have ended, which it would otherwise keep until it stops."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.runs.models import LIVE, Job, RayRecord

KEPT_FOR = timedelta(minutes=10)
"""How long an ended job is kept, for someone to look at a failure in Ray's own dashboard."""
_AT_ONCE = 200


def clear(ray: RayClient) -> None:
    """Deletes Ray's records of jobs that have ended.

    A job that has ended for rlweb and still runs on Ray is stopped, and removed next time.
    """
    recent = Q(state__in=LIVE) | Q(ended_at__gt=timezone.now() - KEPT_FOR)
    needed = Job.objects.filter(recent).values("submission_id")
    try:
        for record in RayRecord.objects.exclude(submission_id__in=needed)[:_AT_ONCE]:
            submission = ray.submission(record.submission_id)
            if submission and not submission.has_ended:
                ray.stop(record.submission_id)
            else:
                ray.delete(record.submission_id)
                record.delete()
    except RayUnavailable:
        return  # The reconciler reports that, and the rows remain for the next time.
