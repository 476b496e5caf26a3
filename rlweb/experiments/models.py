from django.db import models

from rlweb.accounts.models import Project, User
from rlweb.web.fields import DataField


class SavedPreset(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="presets")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="presets")
    name = models.CharField(max_length=120)
    spec = DataField()
    saved_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = "preset"
        constraints = (
            models.UniqueConstraint(fields=["project", "name"], name="one_preset_per_name"),
        )

    def __str__(self) -> str:
        return self.name
