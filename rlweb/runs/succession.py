"""How one training job follows another: after a death, a shutdown or a resume."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import F, Q

from rlweb.runs import borrowing, checkpoints, files, lifecycle, scores
from rlweb.runs.models import ON_CLUSTER, PROGRESS, Checkpoint, Job, Run, State, jobs_on_ray
from trainer.spec.blocks import stopping
from trainer.spec.building.bundles import Demand
from trainer.spec.model import Spec

PAUSED = "rlweb was shut down."


def queue(
    run: Run, demand: Demand, start: Checkpoint | None, reason: str = "", **fields: Any
) -> Job:
    job = Job.objects.create(
        run=run,
        spec=run.spec,
        snapshot=run.snapshot,
        start_checkpoint=start,
        start_iteration=start.iteration if start else None,
        **demand.to_data(),
        **fields,
    )
    lenders = [pk for pk, _ in borrowing.loans_of(job).values()]
    job.borrowed.set(Checkpoint.objects.filter(pk__in=lenders))
    lifecycle.move(job, [State.QUEUED], State.QUEUED, reason)
    Run.objects.filter(pk=run.pk).update(alerts=[])
    lifecycle.nudge()
    return job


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
    lifecycle.move(job, ON_CLUSTER, state, reason, **fields)
    lifecycle.nudge()
    if job.run:
        files.discard(job.folder / files.PARTIAL)
    is_cut_short = state == State.STOPPED and stored.is_paused
    goes_on = job.kind == Job.Kind.TRAIN and (is_cut_short or (died and not was_stopping))
    if job.run and job.run.is_launched and goes_on:
        _follow_up(job.run, job, has_died=not is_cut_short)


@transaction.atomic
def put_back(job: Job, reason: str) -> None:
    """Stops a training job that is starting, and queues another in its place. No retry is spent."""
    Job.objects.filter(pk=job.pk, state=State.STARTING).update(is_paused=True)
    end(job, [State.STARTING], State.STOPPED, reason)


def _follow_up(run: Run, job: Job, *, has_died: bool) -> None:
    checkpoints.lock(run)
    own = job.checkpoints.order_by("-pk").first()
    start, allowed = own or job.start_checkpoint, Spec(run.spec).checkpoints.retries
    if own and own.iteration == run.iteration and (reached := reached_at(own, run.spec)):
        lifecycle.move(job, [job.state], State.FINISHED, reached)
    elif has_died and job.retry >= allowed:
        spent = f" It had been retried {allowed} time{'s' * (allowed > 1)}." * bool(allowed)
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
        queue(run, job.demand, start, f"{cause} The run will carry on from {since}.", **place)


def reached_at(checkpoint: Checkpoint, spec: dict[str, Any]) -> str | None:
    """The stop condition that already holds there, in words."""
    return stopping.reached(spec.get("stop", {}), scores.for_stopping(checkpoint))


def take_over(run: Run, job: Job) -> None:
    """Once the job is built, and not before: one that cannot start supersedes nothing."""
    since = job.start_iteration or 0
    later = Q(superseded_after=None) | Q(superseded_after__gt=since)
    run.jobs.filter(later, kind=Job.Kind.TRAIN, pk__lt=job.pk).update(superseded_after=since)
    for name, value in progress_at(run, job.start_checkpoint).items():
        setattr(run, name, value)
    run.save(update_fields=PROGRESS)


def progress_at(run: Run, start: Checkpoint | None) -> dict[str, Any]:
    """A fork has its parent's iteration, steps, time and pool, and its own episodes."""
    saved = start.progress if start else {}
    is_own = start is not None and start.job.run_id == run.pk
    carried = PROGRESS if is_own else ("iteration", "env_steps", "wall_time")
    blank = Run()
    pool = saved.get("pool", [])[: len(Spec(run.spec).snapshots)]
    blanks = {name: getattr(blank, name) for name in PROGRESS}
    return blanks | {name: saved[name] for name in carried if name in saved} | {"pool": pool}


def pause_all() -> None:
    """Each training job saves a checkpoint and stops, and another is queued in its place."""
    active = [State.STARTING, State.RUNNING]
    for job in jobs_on_ray().filter(state__in=active):
        lifecycle.move(job, active, State.STOPPING, PAUSED, is_paused=True)
