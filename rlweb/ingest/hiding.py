"""Keeps the values of a job's variables out of its log and its errors."""

from collections.abc import Mapping

from rlweb.packages import variables
from rlweb.runs.models import Job
from trainer.report.events import Ended, Event, Log
from trainer.report.trials import ExperimentBatch, TurnEnded

_TEXTS: dict[type, tuple[str, ...]] = {
    Log: ("text",),
    Ended: ("reason", "traceback", "own_traceback"),
}


def without_secrets(job: Job, events: list[Event]) -> list[Event]:
    # Most reports have no text, and need not read the job's spec.
    has_text = any(type(event) in _TEXTS for event in events)
    if not (has_text and (values := variables.values_in(job.spec))):
        return events
    return [_hidden(event, values) for event in events]


def experiment_without_secrets(job: Job, batch: ExperimentBatch) -> ExperimentBatch:
    """A trial's error is reported by Tune's process, and not as an event of the trial's job."""
    has_text = any(isinstance(update, TurnEnded) for update in batch.updates)
    if not (has_text and (values := variables.values_in(job.spec))):
        return batch
    updates = [
        update.model_copy(update={"ended": _hidden(update.ended, values)})
        if isinstance(update, TurnEnded)
        else update
        for update in batch.updates
    ]
    return batch.model_copy(update={"updates": updates})


def _hidden(event: Event, values: Mapping[str, str]) -> Event:
    fields = _TEXTS.get(type(event), ())
    texts = {name: variables.hidden_in(getattr(event, name), values) for name in fields}
    return event.model_copy(update=texts)
