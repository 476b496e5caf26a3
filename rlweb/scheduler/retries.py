"""How one training job follows another: after a death, a shutdown or a resume."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import F, Q
from django.template.defaultfilters import pluralize

from rlweb.runs.models import LIVE, PROGRESS, Change, Job, Run, State, jobs_on_ray
from rlweb.runs.selectors import resuming
from rlweb.runs.services import changes, checkpoints, files, lifecycle, queueing
from trainer.spec.blocks import stopping

PAUSED = "rlweb was shut down."
SCRIPT_STOPPED = f"{PAUSED} A script is not started again unasked."


@transaction.atomic
def end(
    job: Job, sources: Iterable[str], state: str, reason: str, *, died: bool = False, **fields: Any
) -> None:
    """Ends a job that was on the cluster, and queues the next if its run is to go on."""
    stored = Job.objects.select_for_update().filter(pk=job.pk, state__in=sources).first()
    if stored is None:
        return
    was_stopping = stored.state == State.STOPPING
    if died and was_stopping:
        # It may have died while it sent the replay buffer that follows its last checkpoint.
        has_saved = job.checkpoints.filter(iteration=F("job__run__iteration")).exists()
        is_unsaved = job.kind == Job.Kind.TRAIN and not has_saved
        unsaved = " The job ended without saving a checkpoint." if is_unsaved else ""
        state, reason = State.STOPPED, stored.reason + unsaved
    lifecycle.move(job, sources, state, reason, **fields)
    lifecycle.nudge()
    if job.run or job.kind == Job.Kind.SCRIPT:
        files.discard_unclaimed(job)
    for child in job.children.filter(state__in=LIVE):
        never_began = child.state == State.QUEUED and state == State.FINISHED
        ending = State.STOPPED if never_began else state
        lifecycle.move(child, LIVE, ending, reason, **fields)
        files.discard_unclaimed(child)
    is_cut_short = (state == State.STOPPED and stored.is_paused) or (
        state == State.FINISHED and not was_stopping and _limit_was_lifted(job)
    )
    goes_on = job.kind == Job.Kind.TRAIN and (is_cut_short or (died and not was_stopping))
    if job.run and job.run.is_launched and goes_on and not job.parent_id:
        _follow_up(job.run, job, has_died=not is_cut_short)


def _limit_was_lifted(job: Job) -> bool:
    """Returns whether the job finished at a limit that a user had changed, too late for it."""
    if not job.changes.filter(state=Change.State.PENDING, path__startswith="stop.").exists():
        return False
    stop = Run.objects.get(jobs=job).spec.get("stop", {})
    return job.reason not in [f"Reached {stopping.describe(*limit)}." for limit in stop.items()]


@transaction.atomic
def put_back(job: Job, reason: str) -> None:
    """Stops a training job that is starting, and queues another in its place. No retry is spent."""
    Job.objects.filter(pk=job.pk, state=State.STARTING).update(is_paused=True)
    end(job, [State.STARTING], State.STOPPED, reason)


def _follow_up(run: Run, job: Job, *, has_died: bool) -> None:
    checkpoints.lock(run)
    own = job.checkpoints.order_by("-pk").first()
    start, allowed = own or job.start_checkpoint, run.parsed_spec.checkpoints.retries
    if own and own.iteration == run.iteration and (reached := resuming.reached_at(own, run.spec)):
        lifecycle.move(job, [job.state], State.FINISHED, reached)
    elif has_died and job.retry >= allowed:
        spent = f" It had been retried {allowed} time{pluralize(allowed)}." if allowed else ""
        lifecycle.explain(job, State.FAILED, job.reason + spent)
    else:
        Job.objects.filter(pk=job.pk).update(is_announced=True)
        since = f"iteration {start.iteration:,}" if start else "the start"
        cause = "The job died." if has_died else job.reason
        place = {
            "queued_at": job.queued_at,
            "priority": job.priority,
            "retry": job.retry + has_died,
        }
        queueing.queue(
            run, job.demand, start, f"{cause} The run will carry on from {since}.", **place
        )


def take_over(run: Run, job: Job) -> None:
    """Once the job is built, and not before: one that cannot start supersedes nothing."""
    since = job.start_iteration or 0
    later = Q(superseded_after=None) | Q(superseded_after__gt=since)
    run.jobs.filter(later, kind=Job.Kind.TRAIN, pk__lt=job.pk).update(superseded_after=since)
    for name, value in resuming.progress_at(run, job.start_checkpoint).items():
        setattr(run, name, value)
    run.save(update_fields=PROGRESS)
    changes.hold_from_start_of(job, run)


def pause_all() -> None:
    """Each training job saves a checkpoint and stops, and another is queued in its place.

    A script could only begin again from its top, so it and its runs stay stopped.
    """
    active = [State.STARTING, State.RUNNING]
    lifecycle.move_queued(Job.objects.exclude(parent=None), State.STOPPED, SCRIPT_STOPPED)
    for job in jobs_on_ray().filter(state__in=active):
        if job.parent_id or job.kind == Job.Kind.SCRIPT:
            lifecycle.move(job, active, State.STOPPING, SCRIPT_STOPPED)
        else:
            lifecycle.move(job, active, State.STOPPING, PAUSED, is_paused=True)
