from django.db import transaction

from rlweb.checks import services as checks
from rlweb.episodes import services as episodes
from rlweb.metrics import services as metrics
from rlweb.runs import lifecycle, reporting
from rlweb.runs.models import LIVE, Job, Run, State
from rlweb.web.errors import Conflict
from trainer.report import events


def store(job: Job, batch: events.Batch) -> events.Receipt:
    """Stores each event once, in order, with no gaps.

    Events that are already stored are skipped. A batch that begins past the next number is not
    taken, and the receipt tells the job where to go on from.
    """
    if batch.events:
        with transaction.atomic():
            job = Job.objects.select_for_update().get(pk=job.pk)
            known = job.events_stored + 1 - batch.first
            if known >= 0 and (new := batch.events[known:]):
                if job.run:
                    _apply_to_run(job.run, job, new)
                _apply_to_job(job, new)
                job.events_stored += len(new)
                job.save(update_fields=["events_stored"])
    should_stop = job.state == State.STOPPING or job.state not in LIVE
    return events.Receipt(stored=job.events_stored, commands=["stop"] * should_stop)


def _apply_to_job(job: Job, new: list[events.Event]) -> None:
    for event in new:
        match event:
            case events.Waiting():
                lifecycle.explain(job, State.STARTING, event.reason)
            case events.AgentsSeen():
                reporting.saw_agents(job, event)
            case events.Started():
                reporting.started(job, event)
            case events.Ended():
                reporting.ended(job, event)
        if job.kind == Job.Kind.CHECK:
            checks.record(job, event)
    if text := "".join(event.text for event in new if isinstance(event, events.Log)):
        reporting.logged(job, text)


def _apply_to_run(run: Run, job: Job, new: list[events.Event]) -> None:
    for event in new:
        match event:
            case events.Iteration():
                if event.iteration <= run.iteration:
                    raise Conflict(f"Iteration {event.iteration} cannot follow {run.iteration}.")
                reporting.advanced(run, event)
            case events.CheckpointSaved():
                reporting.saved(run, job, event)
    if iterations := [event for event in new if isinstance(event, events.Iteration)]:
        metrics.record(run, job, iterations)
    if played := [event for event in new if isinstance(event, events.Episodes)]:
        episodes.record(run, job, played)
