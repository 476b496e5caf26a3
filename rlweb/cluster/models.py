from datetime import timedelta

from django.db import models
from django.utils import timezone

from rlweb.web.fields import DataField

FRESH_FOR = timedelta(seconds=20)


class Heartbeat(models.Model):
    """When the worker or Ray last answered. Ray's row also holds its nodes, and others' work."""

    class Component(models.TextChoices):
        WORKER = "worker"
        RAY = "ray"

    part = models.CharField(primary_key=True, max_length=20, choices=Component)
    seen_at = models.DateTimeField(null=True)
    down_since = models.DateTimeField(null=True, help_text="When it was first asked in vain.")
    nodes = DataField(default=list)
    others = DataField(default=list)
    others_seen_at = models.DateTimeField(null=True)
    use = DataField(default=list, help_text="What each node really uses.")
    use_seen_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.part

    @property
    def is_fresh(self) -> bool:
        return self.seen_at is not None and timezone.now() - self.seen_at < FRESH_FOR


class FailedPass(models.Model):
    """A scheduled task of the worker's that raised an error the last time that it ran."""

    task = models.CharField(primary_key=True, max_length=100)
    error = models.TextField()
    count = models.PositiveIntegerField(default=1, help_text="Failures in a row.")

    def __str__(self) -> str:
        return self.task
