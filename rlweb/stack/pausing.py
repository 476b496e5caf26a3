"""Before Ray is stopped, runs save a checkpoint and are queued again."""

import time
from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from rlweb.runs.models import jobs_on_ray
from rlweb.scheduler import retries

PATIENCE_S = 600
SILENT_AFTER = timedelta(seconds=30)


def pause_runs(should_give_up: Callable[[], bool]) -> None:
    """Returns once no job is left that could still save. No worker may be running meanwhile.

    A worker would start a queued run on each CPU that is freed.
    """
    retries.pause_all()
    deadline = time.monotonic() + PATIENCE_S
    while _some_job_may_save() and time.monotonic() < deadline and not should_give_up():
        time.sleep(0.2)


def _some_job_may_save() -> bool:
    """Returns whether a job is still heard from, and so may save a checkpoint.

    With no worker, nothing else notices a job that has died or been ended by force.
    """
    now = timezone.now()
    heard_from = jobs_on_ray().filter(heard_at__gt=now - SILENT_AFTER)
    return heard_from.exclude(kill_at__lte=now).exists()
