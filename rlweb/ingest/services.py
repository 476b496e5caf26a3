"""Stores a job's events, by handing each to the app that it belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby, pairwise

from django.db import DatabaseError, transaction
from django.http import UnreadablePostError
from django.utils import timezone

from rlweb.checks import services as checks
from rlweb.episodes import services as episodes
from rlweb.ingest import selectors
from rlweb.ingest.hiding import without_secrets
from rlweb.media import services as media
from rlweb.media.selectors import is_full
from rlweb.metrics import services as metrics
from rlweb.packages.services import note_source
from rlweb.policies import services as policies
from rlweb.runs.models import ON_CLUSTER, Job, Run, State
from rlweb.runs.selectors.changes import owed_to
from rlweb.runs.services import changes, checkpoints, lifecycle, logs
from rlweb.scheduler import event_handlers, retries
from rlweb.scripts.services import trials
from rlweb.usage import services as usage
from rlweb.web import plain_sql
from rlweb.web.errors import Conflict
from trainer.report import calls, events


def store_batch(job: Job, batch: calls.Batch) -> calls.Receipt:
    """Stores each event once, in order, with no gaps.

    Events that are already stored are skipped. A batch that begins past the next number is not
    taken, and the receipt tells the job where to go on from.
    """
    event_handlers.heard(job)
    if batch.events:
        with transaction.atomic():
            job = selectors.locked(job)
            already_stored = job.events_stored + 1 - batch.first
            if already_stored >= 0 and (new := batch.events[already_stored:]):
                _apply(job, without_secrets(job, new))
                _count_as_stored(job, new)
    commands = _commands_for(job)
    if any(isinstance(event, events.MediaSaved) for event in batch.events) and is_full(job):
        commands.append("no media")
    return calls.Receipt(stored=job.events_stored, commands=commands, changes=owed_to(job))


def _count_as_stored(job: Job, new: list[events.Event]) -> None:
    job.events_stored += len(new)
    if any(isinstance(event, events.Iteration) for event in new):
        job.advanced_at = timezone.now()
        plain_sql.update(job, ("events_stored", "advanced_at"))
    else:
        plain_sql.update(job, ("events_stored",))


def _commands_for(job: Job) -> list[str]:
    should_stop = job.state == State.STOPPING or not job.is_live
    if should_stop and job.kind == Job.Kind.SCRIPT:  # Its runs save their checkpoints first.
        should_stop = not job.children.filter(state__in=ON_CLUSTER).exists()
    due = {
        "stop": should_stop,
        "checkpoint": job.owes_checkpoint,
        "wait": job.state == State.QUEUED,
    }
    return [command for command, is_due in due.items() if is_due]


def admit_upload(job: Job) -> None:
    """Raises Conflict unless this job may upload files."""
    if job.run is None and job.kind != Job.Kind.SCRIPT:
        raise Conflict("This job belongs to no run, so it has no files to store.")
    _refuse_if_replaced(job)
    event_handlers.heard(job)


@contextmanager
def failure_logged(job: Job, file_name: str) -> Iterator[None]:
    """Says in the job's log when a file cannot be stored, since its own lines wait behind it."""
    try:
        yield
    except UnreadablePostError:  # The job's connection broke, and the store is not at fault.
        raise
    except Exception:  # boto3 is an extra, so its errors cannot be named here.
        notice = (
            f"rlweb could not store {file_name}. The job keeps trying, and holds back its later "
            "results and log until then. See the health page.\n"
        )
        with suppress(DatabaseError):  # The database may be on the same full disk.
            if not job.log_chunks.filter(text=notice).exists():
                logs.append(job, notice)
        raise


def _refuse_if_replaced(job: Job) -> None:
    if job.kind == Job.Kind.TRAIN and job.run and not job.is_live and job.run.job != job:
        raise Conflict("This job was given up for dead, and another has taken its place.")


def _apply(job: Job, new: list[events.Event]) -> None:
    _refuse_if_replaced(job)
    run = job.run if job.kind == Job.Kind.TRAIN else None
    if text := "".join(event.text for event in new if isinstance(event, events.Log)):
        logs.append(job, text)
    # Consecutive results are stored in bulk. A checkpoint takes its iteration from those before it.
    others = (event for event in new if not isinstance(event, events.Log))
    for are_results, group in groupby(others, key=_is_result):
        if not are_results:
            for event in group:
                _apply_one(run, job, event)
        elif run:
            _apply_results(run, job, list(group))


def _is_result(event: events.Event) -> bool:
    return isinstance(event, events.Iteration | events.Episodes)


def _apply_one(run: Run | None, job: Job, event: events.Event) -> None:
    match event:
        case events.Serving():
            event_handlers.serves(job, event)
        case events.ScriptStarted():
            lifecycle.move(job, [State.STARTING], State.RUNNING)
        case events.AlgorithmBuilt() if run:
            trials.note_built(job, event)
        case events.AgentsSeen():
            event_handlers.saw_agents(job, event)
        case events.SourceRead() if job.kind == Job.Kind.READ and job.snapshot:
            note_source(job.snapshot, job.parsed_spec, event.built, event.demand, event.agents)
        case events.Started() if run:
            if (
                not job.parent_id
            ):  # A trial's next turn goes on from the last, and replaces nothing.
                retries.take_over(run, job)
            event_handlers.started(job, event)
        case events.FastPath() if run:
            event_handlers.chose_fast_path(job, event)
        case events.Changed() if run:
            changes.record_answer(job, event)
        case events.Usage() if run:
            usage.record(job, event)
        case events.CheckpointSaved() if run:
            if saved := checkpoints.record(run, job, event):
                policies.replay_if_asked(saved)
        case events.BufferSaved() if run:
            checkpoints.record_buffer(run, job, event)
        case events.HistogramsLogged() | events.MediaSaved() | events.MediaRefused() if run:
            media.record(run, job, event)
        case events.Evaluated() | events.Exported() | events.Replayed() | events.DataSetRecorded():
            policies.record(job, event)
        case events.Ended():
            event_handlers.ended(job, event)
    if job.kind in (Job.Kind.CHECK, Job.Kind.READ, Job.Kind.PROBE):
        checks.record(job, event)


def _apply_results(run: Run, job: Job, new: list[events.Event]) -> None:
    if iterations := [event for event in new if isinstance(event, events.Iteration)]:
        numbers = [run.iteration, *(event.iteration for event in iterations)]
        for before, number in pairwise(numbers):
            if number <= before:
                raise Conflict(f"Iteration {number} cannot follow {before}.")
        event_handlers.advanced(run, iterations)
        metrics.record(run, job, iterations)
    if played := [event for event in new if isinstance(event, events.Episodes)]:
        episodes.record(run, job, played)
