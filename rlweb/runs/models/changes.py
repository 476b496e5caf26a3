"""The record of what was changed in a run while it was live."""

from django.db import models

from rlweb.runs.models.jobs import Job
from rlweb.runs.models.runs import Run
from rlweb.web.fields import DataField
from trainer.spec import yaml_io
from trainer.spec.changeable import is_stop


class Change(models.Model):
    """A new value for one setting or one stop condition. The run's spec has it at once."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPLIED = "applied"
        REFUSED = "refused"

    run = models.ForeignKey(Run, models.CASCADE, related_name="changes")
    by = models.CharField(max_length=150)
    created_at = models.DateTimeField("asked", auto_now_add=True)
    path = models.CharField(max_length=200)
    module = models.CharField(max_length=500, blank=True, help_text="Empty if it is for all.")
    before = DataField(null=True)
    after = DataField(null=True)

    job = models.ForeignKey(
        Job, models.CASCADE, related_name="changes", help_text="The first job to have it."
    )
    is_built_in = models.BooleanField(default=False, help_text="That job's own spec has it.")
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    note = models.TextField(blank=True, help_text="Why it was refused, or what it does not reach.")
    first_iteration = models.PositiveBigIntegerField(null=True, help_text="As that job confirmed.")
    iteration = models.PositiveBigIntegerField(
        null=True, help_text="The first that has it. A later job may go back to an earlier one."
    )
    env_steps = models.PositiveBigIntegerField(null=True, help_text="Before that iteration.")

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        return f"{self.setting}: {self.before_text} → {self.after_text}"

    @property
    def is_stop(self) -> bool:
        return is_stop(self.path)

    @property
    def setting(self) -> str:
        return f"{self.path} of {self.module}" if self.module else self.path

    @property
    def before_text(self) -> str:
        return _text_of(self.before)

    @property
    def after_text(self) -> str:
        return _text_of(self.after)


def _text_of(value: object) -> str:
    return "none" if value is None else yaml_io.write_inline(value)
