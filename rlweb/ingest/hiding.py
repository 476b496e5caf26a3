"""Keeps the values of a job's variables out of its log and its errors."""

from rlweb.packages import variables
from rlweb.runs.models import Job
from trainer.report.events import Ended, Event, Log

_TEXTS: dict[type, tuple[str, ...]] = {
    Log: ("text",),
    Ended: ("reason", "traceback", "own_traceback"),
}


def without_secrets(job: Job, events: list[Event]) -> list[Event]:
    # Most reports have no text, and need not read the job's spec.
    has_text = any(type(event) in _TEXTS for event in events)
    if not (has_text and (values := variables.values_in(job.spec))):
        return events

    def hidden(event: Event) -> Event:
        fields = _TEXTS.get(type(event), ())
        texts = {name: variables.hidden_in(getattr(event, name), values) for name in fields}
        return event.model_copy(update=texts)

    return [hidden(event) for event in events]
