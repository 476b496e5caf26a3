"""A run, with its tags and the settings by which it is searched."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.packages.models import Snapshot
from rlweb.web.deletable import Deletable
from rlweb.web.fields import DataField
from trainer.report.job_kinds import JobKind
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.field_overrides import SEED
from trainer.spec.model import Spec

if TYPE_CHECKING:
    from rlweb.runs.models.jobs import Job


class State(models.TextChoices):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"


ON_CLUSTER = (State.STARTING, State.RUNNING, State.STOPPING)
LIVE = (State.QUEUED, *ON_CLUSTER)
QUEUE_ORDER = ("-priority", "queued_at", "pk")
PROGRESS = (
    *("iteration", "env_steps", "wall_time", "episode_count", "episodes_lost", "runner_restarts"),
    *("return_mean", "best_return", "sparkline", "sparkline_stride", "pool"),
    *("filling", "is_zero_sum", "win_rate", "best_win_rate"),
)
"""The fields of a run that each checkpoint stores, and that a resume restores."""


class WithSpec:
    """Gives a model that has a `spec` field that spec as an object."""

    spec: Any
    built: Any
    _parsed_spec: Spec | None = None

    @property
    def parsed_spec(self) -> Spec:
        """The spec, parsed once. It is parsed again when the field is assigned or reloaded."""
        if self._parsed_spec is None or self._parsed_spec.data is not self.spec:
            built = BuiltConfig(**self.built) if "source" in self.spec and self.built else None
            self._parsed_spec = Spec(self.spec, built=built)
        return self._parsed_spec


class UndeletedRuns(models.Manager["Run"]):
    def get_queryset(self) -> models.QuerySet["Run"]:
        return super().get_queryset().filter(is_deleted=False)


class Run(WithSpec, Deletable):
    class Origin(models.TextChoices):
        LAUNCHED = "launched"
        IMPORTED = "imported"
        REPORTED = "reported"

    project = models.ForeignKey(Project, models.PROTECT, related_name="runs")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="runs")
    origin = models.CharField(max_length=10, choices=Origin, default=Origin.LAUNCHED)
    name = models.CharField(max_length=120)
    spec = DataField()
    built = DataField(default=dict, help_text="What the source in its spec builds.")
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="runs")
    algorithm = models.CharField(max_length=20)
    env = models.CharField("environment", max_length=200)
    seed = models.PositiveIntegerField()
    forked_from = models.ForeignKey("Checkpoint", models.RESTRICT, null=True, related_name="forks")
    cloned_from = models.ForeignKey("self", models.SET_NULL, null=True, related_name="clones")
    created_at = models.DateTimeField("created", auto_now_add=True)
    notes = models.TextField(blank=True)
    is_archived = models.BooleanField("archived", default=False)
    is_deleted = models.BooleanField(default=False, help_text="Its rows are yet to be removed.")
    kept_until = models.DateTimeField(null=True, help_text="A deleted run can be restored so long.")
    alerts = DataField(default=list, help_text="What is amiss, as last reviewed.")
    is_reviewed = models.BooleanField(
        default=False, db_default=False, help_text="It has ended, and its alerts are of all of it."
    )

    # These mirror its latest training job; `lifecycle.move` changes both together.
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True)

    # These are updated as events arrive, so that a list of runs reads no points.
    iteration = models.PositiveBigIntegerField(default=0)
    env_steps = models.PositiveBigIntegerField(default=0)
    wall_time = models.FloatField(default=0)
    episode_count = models.PositiveBigIntegerField(default=0)
    episodes_lost = models.PositiveBigIntegerField(default=0)
    runner_restarts = models.PositiveBigIntegerField(default=0)
    return_mean = models.FloatField(null=True)
    best_return = models.FloatField(null=True)
    filling = DataField(default=dict, help_text="By metric, when its window was last not full.")
    is_zero_sum = models.BooleanField(default=False)
    win_rate = models.FloatField(null=True, help_text="Against the fixed opponents.")
    best_win_rate = models.FloatField(null=True)
    sparkline = DataField(default=list)
    sparkline_stride = models.PositiveBigIntegerField(default=1)
    pool = DataField(default=list, help_text="Self-play's snapshots, and when each was made.")

    objects = UndeletedRuns()
    with_deleted = models.Manager["Run"]()

    class Meta:
        indexes = (
            models.Index(fields=["id"], condition=models.Q(is_deleted=True), name="deleted_runs"),
            models.Index(fields=["id"], condition=models.Q(is_reviewed=False), name="to_review"),
        )

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    @property
    def label(self) -> str:
        return f"run {self.pk}, {self.name}"

    @property
    def is_launched(self) -> bool:
        return self.origin == self.Origin.LAUNCHED

    @property
    def parent(self) -> "Run | None":
        """The run that it was forked or cloned from, unless that has been deleted."""
        parent = self.forked_from.run if self.forked_from else self.cloned_from
        return None if parent is None or parent.is_deleted else parent

    @property
    def has_seed(self) -> bool:
        """Whether it trained with `seed`. A script that sets none has none, and 0 is stored."""
        is_unseeded = self.seed == 0 and self.built and self.parsed_spec.get(SEED) != 0
        return self.is_launched and not is_unseeded

    @property
    def algorithm_name(self) -> str:
        """Its Algorithm's class, which may be the user's own."""
        return self.built.get("class_name", self.algorithm)

    @property
    def has_episodes(self) -> bool:
        """Whether it can have episodes. An imported run cannot, since Tune stores none."""
        return self.origin != self.Origin.IMPORTED

    @property
    def folder(self) -> Path:
        """The prefix of the keys of the run's stored files."""
        return Path("runs", str(self.pk))

    @property
    def job(self) -> "Job | None":
        """The run's latest training job."""
        return next(reversed(self.training_jobs), None)

    @cached_property
    def modules(self) -> list[str]:
        """The names of its modules, or none for a single agent. Their order sets their colours."""
        return self.job.modules if self.job else self.parsed_spec.modules

    @property
    def training_jobs(self) -> "list[Job]":
        """The jobs that have trained it, oldest first. Each retry or resume adds one."""
        training = (job for job in self.jobs.all() if job.kind == JobKind.TRAIN)
        return sorted(training, key=lambda job: job.pk)


class Tag(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="tags")
    name = models.CharField(max_length=40)

    class Meta:
        ordering = ("name",)
        constraints = (models.UniqueConstraint(fields=["name", "run"], name="one_tag_each"),)

    def __str__(self) -> str:
        return self.name


class SettingValue(models.Model):
    """One value of a run's spec, by which runs are filtered and sorted."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="setting_values", db_index=False)
    path = models.CharField(max_length=200)
    number = models.FloatField(null=True)
    text = models.CharField(max_length=200)
    is_compared = models.BooleanField(
        default=True, help_text="False for a key of params.json that is only there to be searched."
    )

    class Meta:
        constraints = (models.UniqueConstraint(fields=["run", "path"], name="one_value_each"),)
        indexes = (models.Index(fields=["path", "number", "run"]),)

    def __str__(self) -> str:
        return self.path
