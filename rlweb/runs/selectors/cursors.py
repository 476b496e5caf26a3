"""Short texts by which a page that polls learns that a run has changed."""

import zlib

from django.db.models import Max

from rlweb.runs.models import Run
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, total_bytes


def cursor_for(*seen: object) -> str:
    """Returns a short text that changes whenever any of these does."""
    return str(zlib.crc32(repr(seen).encode()))


def progress_cursor(run: Run) -> str:
    """Changes with the run's state, and with each event of its job or its script."""
    job = run.job
    stored = [sender.events_stored for sender in (job, job and job.parent) if sender]
    return cursor_for(run.state, run.iteration, run.episode_count, stored)


def saved_cursor(run: Run) -> str:
    """Changes with what changes seldom: the run's checkpoints, jobs and settings."""
    job = run.job
    kept = checkpoints_of_run(run).aggregate(last=Max("pk"), bytes=total_bytes())
    of_job = job and (job.owes_checkpoint, job.fast_path)
    answers = list(run.changes.values_list("state", "iteration"))
    return cursor_for(kept, run.state, run.is_zero_sum, len(run.training_jobs), of_job, answers)
