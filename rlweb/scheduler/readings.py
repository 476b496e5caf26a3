"""Moves on the runs that were queued before their source had been read."""

from django.conf import settings
from django.db import transaction

from rlweb.runs.models import LIVE, QUEUE_ORDER, Job, Run, State
from rlweb.runs.selectors import planning
from rlweb.runs.services import actions, lifecycle, logs, setting_values
from rlweb.web.errors import INPUT_ERRORS, InvalidInput

PLANS_PER_PASS = 50
"""A sweep may have a thousand such runs, and a pass must end within its lease."""


def settle() -> None:
    """Plans or fails each run whose reading has ended, and stops those that no run waits for."""
    waiting = Job.objects.filter(state=State.QUEUED).exclude(reading=None)
    for job in waiting.exclude(reading__state__in=LIVE).order_by(*QUEUE_ORDER)[:PLANS_PER_PASS]:
        assert job.reading
        if job.reading.state == State.FINISHED:
            _plan(job)
        else:
            _fail_with(job, job.reading)
    live = Job.objects.filter(state__in=LIVE, waiting_jobs__isnull=False)
    for reading in live.exclude(state=State.STOPPING).exclude(pk__in=waiting.values("reading")):
        actions.ask_to_stop(reading, "No run waits for it any more.", force=True)


def _plan(job: Job) -> None:
    """Gives the run its config and its bundles, or fails it with what a launch would have said."""
    assert job.run
    plan = planning.plan_if_idle(job.spec, fork_of=job.start_checkpoint, project=job.run.project)
    try:
        spec = plan.checked.valid_spec()
        if spec.built is None:
            raise InvalidInput({"source": ["The job that read it reported no config."]})
        planning.require_fit(plan, anyway=settings.RAY_AUTOSCALES)
    except INPUT_ERRORS as error:
        said = (f"{path}: {' '.join(messages)}" for path, messages in error.errors.items())
        reason = f"Its config has been read, and it cannot start. {' '.join(said)}"
        lifecycle.move(job, [State.QUEUED], State.FAILED, reason)
        return
    found = {"spec": spec.to_data(), "built": spec.built.model_dump()}
    with transaction.atomic():
        fields = found | plan.checked.demand.to_data()
        if lifecycle.move(job, [State.QUEUED], State.QUEUED, "", reading=None, **fields):
            columns = actions.columns_of(spec, job.run.seed)
            Run.objects.filter(pk=job.run.pk).update(**found, **columns)
            setting_values.index(Run.objects.get(pk=job.run.pk))


@transaction.atomic
def _fail_with(job: Job, reading: Job) -> None:
    reason = f"Its config could not be read. {reading.reason}"
    traces = {"traceback": reading.traceback, "own_traceback": reading.own_traceback}
    if lifecycle.move(job, [State.QUEUED], State.FAILED, reason, **traces):
        tail = reading.log_chunks.order_by("-pk").values_list("text", flat=True)[:50]
        if text := "".join(list(tail)[::-1]):
            logs.append(job, text)
