from rlweb.runs.models import Job
from rlweb.usage.models import JobUsage
from trainer.report.events import Usage


def record(job: Job, event: Usage) -> None:
    data = event.model_dump(exclude={"kind"})
    if not JobUsage.objects.filter(job=job).update(event=data):
        JobUsage.objects.create(job=job, event=data)
