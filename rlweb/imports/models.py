from django.db import models

from rlweb.runs.models import Run
from rlweb.web.fields import DataField


class ImportedTrial(models.Model):
    run = models.OneToOneField(Run, models.CASCADE, related_name="imported")
    key = models.CharField(max_length=64, unique=True, help_text="A digest of its first result.")
    results_read = models.PositiveBigIntegerField(default=0)
    notes = DataField(default=list, help_text="What could not be carried over.")
    checkpoints = DataField(default=list, help_text="Their folders' names.")

    def __str__(self) -> str:
        return self.key
