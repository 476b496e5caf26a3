import posixpath
import shlex

from django.db import models
from django.db.models import QuerySet
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.runs.models import Job, Run, State
from rlweb.sweeps.models import Sweep
from rlweb.web.fields import DataField
from trainer.report.trials import TRIAL_PROCESS
from trainer.spec.blocks.source import Source


class Script(models.Model):
    """One launch of a user's script. Each Algorithm that it builds is a run."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="script")
    project = models.ForeignKey(Project, models.PROTECT, related_name="scripts")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="scripts")
    name = models.CharField(max_length=120)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("script", args=[self.pk])

    @property
    def source(self) -> Source:
        return Source(**self.job.spec["source"])

    @property
    def command_line(self) -> str:
        """What would run it in a shell, from the top of its package."""
        source = self.source
        path = posixpath.relpath(f"/{source.script}", f"/{source.folder}")
        command = shlex.join(["python", path, *source.args])
        return f"cd {shlex.quote(source.folder)} && {command}" if source.folder else command

    @property
    def label(self) -> str:
        return f"script {self.pk}, {self.name}"

    @property
    def runs(self) -> QuerySet[Run]:
        """Oldest first."""
        return Run.objects.filter(pk__in=self.job.children.values("run")).order_by("pk")

    @property
    def sweeps(self) -> QuerySet[Sweep]:
        """One for each of its Tune experiments that has several trials, oldest first."""
        return Sweep.objects.filter(script_job=self.job_id).order_by("pk")


class Experiment(models.Model):
    """One call of Tune by a script."""

    script = models.ForeignKey(Script, models.CASCADE, related_name="experiments")
    key = models.CharField(max_length=32)
    sweep = models.OneToOneField(
        Sweep, models.SET_NULL, null=True, related_name="+", help_text="None for a lone trial."
    )
    updates_stored = models.PositiveBigIntegerField(default=0)
    first_built = DataField(default=dict, help_text="The config that the others are held against.")
    searched = DataField(default=list, help_text="Tune's names for the values that it chooses.")
    varied = DataField(default=list, help_text="The paths of the settings that follow from those.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["script", "key"], name="one_experiment_each"),
        )

    def __str__(self) -> str:
        return self.key

    @property
    def should_stop(self) -> bool:
        is_running = self.script.job.state in (State.STARTING, State.RUNNING)
        return not is_running or bool(self.sweep and self.sweep.is_stopped)


class TuneTrial(models.Model):
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="trials")
    key = models.CharField(max_length=500, help_text="Tune's id for it.")
    run = models.OneToOneField(Run, models.CASCADE, null=True, related_name="tune_trial")
    refusal = models.TextField(blank=True, help_text="Why it can never fit.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["experiment", "key"], name="one_trial_each"),
        )

    def __str__(self) -> str:
        return self.key

    @property
    def process(self) -> str:
        """Names its actor, in the options of each job that trains there."""
        return f"{TRIAL_PROCESS}{self.pk}"
