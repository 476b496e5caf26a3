from django.db import models
from django.urls import reverse

from rlweb.runs.models import Job, Run
from rlweb.web.fields import DataField


class Kind(models.TextChoices):
    VIDEO = "video"
    IMAGE = "image"
    HISTOGRAM = "histogram"
    TEXT = "text"


class Track(models.Model):
    """All that a run has logged of one kind under one name. Its totals include the superseded."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="media_tracks")
    name = models.CharField(max_length=500)
    kind = models.CharField(max_length=10, choices=Kind)
    count = models.PositiveBigIntegerField(default=0)
    size = models.PositiveBigIntegerField(default=0, help_text="Its bytes in the file store.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["run", "name", "kind"], name="one_track_by_name"),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def project_id(self) -> int:
        return self.run.project_id


class Item(models.Model):
    """A histogram is in its row. Any other item is a slice of a stored file."""

    track = models.ForeignKey(Track, models.CASCADE, related_name="items", db_index=False)
    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    iteration = models.PositiveBigIntegerField()
    env_steps = models.PositiveBigIntegerField()
    histogram = DataField(default=dict)
    content_type = models.CharField(max_length=20, default="application/json")
    path = models.CharField(max_length=300, blank=True, help_text="The file's key in the store.")
    offset = models.PositiveBigIntegerField(default=0)
    size = models.PositiveBigIntegerField(default=0)

    class Meta:
        indexes = (
            models.Index(fields=["track", "iteration"]),
            models.Index(fields=["track", "env_steps"]),
        )

    def __str__(self) -> str:
        return f"{self.track} at iteration {self.iteration:,}"

    def get_absolute_url(self) -> str:
        return reverse("media-item", args=[self.pk])

    @property
    def project_id(self) -> int:
        return self.track.project_id


class Refusal(models.Model):
    """Says why something that was logged is not stored."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="media_refusals")
    name = models.CharField(max_length=500)
    iteration = models.PositiveBigIntegerField(help_text="The first at which it happened.")
    reason = models.TextField()

    def __str__(self) -> str:
        return self.name
