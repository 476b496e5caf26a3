from django.db import models

from rlweb.accounts.models import Project, User
from rlweb.web.fields import DataField


class Layout(models.Model):
    """The charts that each run of a project opens with. It names metrics, and no run."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    arrangement = DataField()
    version = models.PositiveBigIntegerField(default=0, help_text="How often it has been saved.")
    saved_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return f"layout of {self.project}"
