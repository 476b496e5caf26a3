from django.db import models

from rlweb.runs.models import Job
from rlweb.web.fields import DataField


class JobUsage(models.Model):
    """The latest `Usage` event of a training job."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="usage")
    event = DataField()

    def __str__(self) -> str:
        return f"usage of job {self.job_id}"
