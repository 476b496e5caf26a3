from functools import cached_property

from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.runs.models import Run
from rlweb.web.deletable import Deletable
from rlweb.web.fields import DataField
from trainer.spec import sweeping


class Sweep(Deletable):
    project = models.ForeignKey(Project, models.PROTECT, related_name="sweeps")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="sweeps")
    name = models.CharField(max_length=120)
    spec = DataField(help_text="Pinned to its code.")
    seed = models.PositiveIntegerField(
        help_text="Of each configuration's first run, and of the draws."
    )
    anyway = models.BooleanField(default=False)
    nodes = DataField(default=list, help_text="The cluster's, as the sweep was launched.")
    is_live = models.BooleanField(default=True, db_index=True)
    is_stopped = models.BooleanField(default=False, help_text="It draws nothing more.")
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sweep", args=[self.pk])

    @property
    def label(self) -> str:
        return f"sweep {self.pk}, {self.name}"

    @cached_property
    def plan(self) -> sweeping.Sweep:
        return sweeping.read(self.spec)

    @property
    def state(self) -> str:
        live, ended = ("stopping", "stopped") if self.is_stopped else ("running", "finished")
        return live if self.is_live else ended


class Configuration(models.Model):
    sweep = models.ForeignKey(Sweep, models.CASCADE, related_name="configurations")
    number = models.PositiveIntegerField()
    values = DataField(help_text="By the name of each list or range.")
    seeds = models.PositiveIntegerField(help_text="How many it is to run on.")
    launched = models.PositiveIntegerField(default=0)
    rungs = DataField(default=list, help_text="Its score at each point of early stopping.")
    is_pruned = models.BooleanField(default=False)
    error = models.TextField(blank=True, help_text="Why it could not be launched.")

    class Meta:
        ordering = ("number",)
        constraints = (
            models.UniqueConstraint(fields=["sweep", "number"], name="one_configuration_each"),
        )

    def __str__(self) -> str:
        return sweeping.label_of(self.values) or "the spec as it is"


class Trial(models.Model):
    configuration = models.ForeignKey(Configuration, models.CASCADE, related_name="trials")
    run = models.OneToOneField(Run, models.CASCADE, related_name="trial")

    def __str__(self) -> str:
        return f"run {self.run_id}"
