from django.db import models

from rlweb.runs.models import Run
from rlweb.web.fields import DataField


class ImportedTrial(models.Model):
    run = models.OneToOneField(Run, models.CASCADE, related_name="imported")
    key = models.CharField(max_length=64, help_text="A digest of its first result.")
    number = models.PositiveIntegerField(default=0, help_text="Among the trials with that key.")
    trial_id = models.CharField(max_length=200, blank=True, help_text="Tune's.")
    params_digest = models.CharField(max_length=64, blank=True, help_text="Of its params.json.")
    results_read = models.PositiveBigIntegerField(default=0)
    notes = DataField(default=list, help_text="What could not be carried over.")
    checkpoints = DataField(default=list, help_text="Their folders' names.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["key", "number"], name="one_import_each"),)

    def __str__(self) -> str:
        return self.key
