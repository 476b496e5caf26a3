from django.db import models

from rlweb.accounts.models import User
from rlweb.runs.models import LIVE, Job


class Check(models.Model):
    """What its job has found so far."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="+")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    agents = models.JSONField(default=list)
    played = models.JSONField(null=True, help_text="Steps, episodes and steps per second.")
    warnings = models.JSONField(default=list)
    frame = models.TextField(blank=True, help_text="A PNG in base 64.")
    text = models.TextField(blank=True, help_text="A frame in characters.")
    modules = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"check {self.pk}"

    @property
    def is_live(self) -> bool:
        return self.job.state in LIVE
