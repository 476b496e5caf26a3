from functools import cached_property

from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.runs.models import Job, Run, State
from rlweb.web.deletable import Deletable
from rlweb.web.fields import DataField
from trainer.report.trials import TuneSettings
from trainer.spec import sweeping


class UndeletedSweeps(models.Manager["Sweep"]):
    def get_queryset(self) -> models.QuerySet["Sweep"]:
        return super().get_queryset().filter(kept_until=None)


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
    kept_until = models.DateTimeField(
        null=True, help_text="Set once it is deleted, as its runs' is."
    )
    tune = DataField(default=dict, help_text="Set if a script's Tune experiment makes its runs.")
    confirmation = DataField(
        default=dict, help_text="Its `finalists`, whose runs after `after_run` are on fresh seeds."
    )
    script_job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="sweeps")

    objects = UndeletedSweeps()
    with_deleted = models.Manager["Sweep"]()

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

    @cached_property
    def tune_settings(self) -> TuneSettings:
        return TuneSettings(**self.tune)

    @property
    def state(self) -> str:
        if not self.is_live:
            return "stopped" if self.is_stopped else "finished"
        return "stopping" if self.is_stopped and not self._has_work() else "running"

    def _has_work(self) -> bool:
        """Returns whether runs are live or to be launched, as when it is given more seeds."""
        working = (State.QUEUED, State.STARTING, State.RUNNING)
        return (
            self.configurations.filter(launched__lt=models.F("seeds")).exists()
            or Run.objects.filter(trial__configuration__sweep=self, state__in=working).exists()
        )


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
    score = models.FloatField(
        null=True, help_text="The latest value of a Tune experiment's metric."
    )
    stages = DataField(
        default=list,
        help_text="Each time that Tune set its values: when, and whose weights it was given.",
    )

    def __str__(self) -> str:
        return f"run {self.run_id}"
