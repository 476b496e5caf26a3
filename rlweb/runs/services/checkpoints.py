"""Stores, pins and deletes checkpoints. `selectors.retention` says which are kept."""

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.runs.models import LIVE, PROGRESS, Checkpoint, Job, Run, State
from rlweb.runs.selectors.checkpoints import UNTRUSTED, latest_checkpoint_of
from rlweb.runs.selectors.retention import standings_of
from rlweb.runs.services import files, logs, replay_buffers
from rlweb.web.errors import Conflict
from rlweb.web.rest import finite
from trainer.report.events import BufferSaved, CheckpointSaved


def lock(run: Run) -> None:
    """Locks and reloads a run, for the rest of this transaction.

    Whatever removes a checkpoint or begins to use one takes this lock, so the two never overlap.
    """
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))


def hold(checkpoint: Checkpoint) -> None:
    """Keeps a checkpoint from removal in this transaction. Raises Conflict if it is gone."""
    lock(checkpoint.run)
    if not Checkpoint.objects.filter(pk=checkpoint.pk).exists():
        raise Conflict("That checkpoint has just been deleted. Choose another, or pin it first.")


def hold_to_load(checkpoint: Checkpoint) -> None:
    """Holds a checkpoint that a job is to load. Raises Conflict if it is gone or untrusted."""
    hold(checkpoint)
    if not checkpoint.is_trusted:
        raise Conflict(UNTRUSTED)


def record(run: Run, job: Job, event: CheckpointSaved) -> Checkpoint | None:
    """Stores a checkpoint that a job saved, and removes those that are then no longer kept."""
    path = files.claim(job, event.file)
    if path is None:
        text = f"The checkpoint of iteration {run.iteration} arrived damaged, and is not kept.\n"
        logs.append(job, text)
        return None
    lock(run)
    if job.checkpoints.filter(path=path).update(size=event.file.size):
        return None  # A script saved one iteration twice, and the later file replaced the earlier.
    progress = {name: getattr(run, name) for name in PROGRESS}
    saved = Checkpoint.objects.create(
        job=job,
        iteration=run.iteration,
        env_steps=run.env_steps,
        return_mean=finite(run.return_mean),
        progress=progress | {"return_mean": finite(run.return_mean), "score": event.score},
        path=path,
        size=event.file.size,
        is_pinned=event.was_asked_for,
        is_trusted=run.is_launched,
    )
    replay_buffers.pass_on(run, saved)
    if event.was_asked_for:
        job.owes_checkpoint = False
        job.save(update_fields=["owes_checkpoint"])
    best = run.parsed_spec.checkpoints.keep_best
    for standing in standings_of(run):
        if not standing.is_kept(best):
            _remove(standing.checkpoint)
    return saved


def record_buffer(run: Run, job: Job, event: BufferSaved) -> None:
    path = files.claim(job, event.file)
    lock(run)
    if path is None:
        text = f"The replay buffer of iteration {run.iteration} arrived damaged, and is not kept.\n"
        logs.append(job, text)
    elif latest := latest_checkpoint_of(run):
        replay_buffers.attach(latest, path, event.file.size)
    else:
        files.discard(path)


def request_save(run: Run) -> None:
    """Asks a running run to save and pin a checkpoint after this iteration. Raises Conflict."""
    if run.built.get("is_old_stack"):
        raise Conflict(f"{run.name} is on RLlib's old API stack, of which rlweb saves nothing.")
    running = run.jobs.filter(
        kind=Job.Kind.TRAIN, state=State.RUNNING, run__origin=Run.Origin.LAUNCHED
    )
    if not running.update(owes_checkpoint=True):
        raise Conflict(f"{run.name} is not running, so there is nothing new to save.")


@transaction.atomic
def pin(checkpoint: Checkpoint, *, is_pinned: bool) -> None:
    hold(checkpoint)
    checkpoint.is_pinned = is_pinned
    checkpoint.save(update_fields=["is_pinned"])


@transaction.atomic
def delete(checkpoint: Checkpoint, by: User) -> None:
    """Deletes a checkpoint, with its evaluations and exports. Raises Conflict."""
    hold(checkpoint)
    checkpoint.refresh_from_db(fields=["buffer_path"])  # It may have moved on to a later one.
    if fork := checkpoint.forks.first():
        raise Conflict(f"Run {fork.pk} is a fork of this checkpoint. Delete that run first.")
    if fork := Run.with_deleted.filter(forked_from=checkpoint).first():
        raise Conflict(
            f"The deleted run {fork.pk} is a fork of this checkpoint. "
            "Remove that run for good first, under Deleted runs."
        )
    if checkpoint.is_pinned:
        raise Conflict("This checkpoint is pinned. Unpin it first.")
    if checkpoint.started_jobs.filter(state__in=LIVE).exists():
        raise Conflict("A job that has not ended starts from this checkpoint.")
    if job := Job.objects.filter(warm_start_checkpoints=checkpoint, state__in=LIVE).first():
        raise Conflict(f"Run {job.run_id} has not ended, and takes weights from this checkpoint.")
    if checkpoint.run.is_live and checkpoint == latest_checkpoint_of(checkpoint.run):
        raise Conflict("The run would carry on from this checkpoint if its job died.")
    dependent = [kind for kind in Job.Kind if kind.declaration.keeps_checkpoint]
    for job in checkpoint.started_jobs.filter(kind__in=dependent):
        files.discard(job.folder)
        job.delete()
    audit.note(by, "deleted", f"the checkpoint of {checkpoint}", checkpoint.run.project)
    _remove(checkpoint)


@transaction.atomic
def thin_out(run: Run, by: User) -> int:
    """Keeps only the latest, the best, and those pinned or in use. Returns the bytes freed."""
    lock(run)
    spare = [
        standing.checkpoint for standing in standings_of(run) if not standing.is_needed(best=1)
    ]
    for checkpoint in spare:
        delete(checkpoint, by)
    return sum(checkpoint.size for checkpoint in spare)


def _remove(checkpoint: Checkpoint) -> None:
    checkpoint.delete()
    if not checkpoint.job.checkpoints.filter(path=checkpoint.path).exists():  # 0.1.0 shared some.
        checkpoint.job.uploads.filter(name=checkpoint.path.rpartition("/")[2]).delete()
        files.discard(checkpoint.path)
    if checkpoint.buffer_path:
        files.discard(checkpoint.buffer_path)
