"""Keeps each run's alerts up to date, and notes what the webhooks are to be told."""

import logging
from typing import Any

from django.db import DatabaseError, transaction

from rlweb.alerts import selectors, webhooks
from rlweb.alerts.kinds import KINDS
from rlweb.runs.models import LIVE, ON_CLUSTER, Job, Run, State
from rlweb.scripts.models import Script

_log = logging.getLogger(__name__)
_ENDED_AT_ONCE = 20
_OF_JOBS = {kind.name for kind in KINDS if kind.of_job}


def review_live() -> None:
    for job in Job.objects.filter(kind=Job.Kind.TRAIN, state__in=ON_CLUSTER).select_related("run"):
        _review(job)


def review_ended() -> None:
    """Reviews runs that no job has ended for, such as imported ones. Webhooks are not told."""
    unannounced = Job.objects.filter(kind=Job.Kind.TRAIN, is_announced=False, run__isnull=False)
    due = Run.objects.filter(is_reviewed=False).exclude(state__in=LIVE)
    for run in due.exclude(pk__in=unannounced.values("run")).order_by("-pk")[:_ENDED_AT_ONCE]:
        # It is claimed first, so that results which are imported meanwhile make it due again.
        if due.filter(pk=run.pk).update(is_reviewed=True):
            Run.objects.filter(pk=run.pk, state=run.state).update(alerts=_alerts_of(run))


def announce_ends() -> None:
    ended = Job.objects.filter(is_announced=False).exclude(state__in=LIVE)
    for job in ended.filter(kind=Job.Kind.TRAIN).select_related("run").order_by("pk"):
        _review(job)
        with transaction.atomic():
            is_ours = ended.filter(pk=job.pk).update(is_announced=True)
            if is_ours and job.run and job.state in (State.FINISHED, State.FAILED):
                webhooks.tell(job.run, job.state, f"job {job.pk} {job.state}", job.reason)
    for script in Script.objects.filter(job__in=ended).select_related("job").order_by("pk"):
        job = script.job
        with transaction.atomic():
            is_ours = ended.filter(pk=job.pk).update(is_announced=True)
            # Where a run has ended in the same way, its own message has said so.
            is_news = not script.runs.filter(state=job.state).exists()
            if is_ours and is_news and job.state in (State.FINISHED, State.FAILED):
                webhooks.tell_of_script(script)


def _alerts_of(run: Run) -> list[dict[str, Any]]:
    try:
        diagnosis = selectors.diagnosis_of(run)
    except DatabaseError:
        raise
    except Exception:
        # Its script may have reported anything, and other runs' messages must still go out.
        _log.exception("Run %s could not be reviewed.", run.pk)
        return run.alerts
    return [
        {
            "kind": check.kind.name,
            "text": f"{check.text} {check.outcome.advice}".strip(),
            "caused_by": cause.kind.name if cause else None,
        }
        for check, cause in diagnosis.findings
    ]


def _review(job: Job) -> None:
    run = job.run
    if run is None or run.job != job:
        return
    alerts = _alerts_of(run)
    if alerts == run.alerts and job.is_live:
        return
    with transaction.atomic():
        # Should the job have ended meanwhile, its last review is the one that counts.
        as_it_was = Run.objects.filter(pk=run.pk, state=job.state)
        if as_it_was.update(alerts=alerts, is_reviewed=not job.is_live):
            known = {alert["kind"] for alert in run.alerts if _is_told(alert)}
            for alert in filter(_is_told, alerts):
                if (kind := alert["kind"]) not in known:
                    webhooks.tell(run, "warning", f"job {job.pk} {kind}", alert["text"], kind=kind)


def _is_told(alert: dict[str, Any]) -> bool:
    """One fault can bring five findings about learning, and only their cause is worth a message."""
    return not alert.get("caused_by") or alert["kind"] in _OF_JOBS
