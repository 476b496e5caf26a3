"""Keeps each run's alerts up to date, and notes what the webhooks are to be told."""

from django.db import transaction

from rlweb.alerts import symptoms, webhooks
from rlweb.runs.models import LIVE, ON_CLUSTER, Job, Run, State
from rlweb.scripts.models import Script


def review_live() -> None:
    for job in Job.objects.filter(kind=Job.Kind.TRAIN, state__in=ON_CLUSTER).select_related("run"):
        _review(job)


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


def _review(job: Job) -> None:
    run = job.run
    if run is None or run.job != job:
        return
    alerts = symptoms.of(run, job)
    if alerts == run.alerts:
        return
    with transaction.atomic():
        # Should the job have ended meanwhile, its last review is the one that counts.
        if Run.objects.filter(pk=run.pk, state=job.state).update(alerts=alerts):
            known = {alert["kind"] for alert in run.alerts}
            for alert in alerts:
                kind = alert["kind"]
                if kind not in known:
                    webhooks.tell(run, "warning", f"job {job.pk} {kind}", alert["text"], kind=kind)
