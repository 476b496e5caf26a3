import secrets
from functools import cached_property
from pathlib import Path
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from rlweb.accounts.models import Project, User
from rlweb.packages.models import Snapshot
from rlweb.web.deletable import Deletable
from rlweb.web.fields import DataField
from trainer.report.job_kinds import Declaration, JobKind
from trainer.spec.building.bundles import Demand
from trainer.spec.fitting import SINGLE_MODULE
from trainer.spec.model import Spec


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
"""A run's fields that go back to a checkpoint's when it carries on from there."""


class WithSpec:
    """Gives a model that has a `spec` field that spec as an object."""

    spec: Any
    _parsed_spec: Spec | None = None

    @property
    def parsed_spec(self) -> Spec:
        """The spec, parsed once. It is parsed again when the field is assigned or reloaded."""
        if self._parsed_spec is None or self._parsed_spec.data is not self.spec:
            self._parsed_spec = Spec(self.spec)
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
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="runs")
    algorithm = models.CharField(max_length=20)
    env = models.CharField("environment", max_length=200)
    seed = models.PositiveIntegerField()
    forked_from = models.ForeignKey("Checkpoint", models.RESTRICT, null=True, related_name="forks")
    created_at = models.DateTimeField("created", auto_now_add=True)
    notes = models.TextField(blank=True)
    is_archived = models.BooleanField("archived", default=False)
    is_deleted = models.BooleanField(default=False, help_text="Its rows are yet to be removed.")
    kept_until = models.DateTimeField(null=True, help_text="A deleted run can be restored so long.")
    alerts = DataField(default=list, help_text="What is amiss, as last reviewed.")

    # Those of its latest training job; `lifecycle.move` changes both together.
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True)

    # Kept up at ingest, so that a list of runs reads no points.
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
    def has_episodes(self) -> bool:
        """A trial folder holds none."""
        return self.origin != self.Origin.IMPORTED

    @property
    def folder(self) -> Path:
        """The start of the keys of its stored files."""
        return Path("runs", str(self.pk))

    @property
    def job(self) -> "Job | None":
        """Its latest training job."""
        return next(reversed(self.training_jobs), None)

    @cached_property
    def modules(self) -> list[str]:
        """Empty for a single agent. A module's place here gives it its colour."""
        return self.job.modules if self.job else self.parsed_spec.modules

    @property
    def training_jobs(self) -> "list[Job]":
        """Oldest first."""
        training = (job for job in self.jobs.all() if job.kind == Job.Kind.TRAIN)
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


def job_kind_choices() -> list[tuple[str, str]]:
    """Returns the kinds of job. With a function as its choices, a new kind needs no migration."""
    return [(kind.value, kind.declaration.title) for kind in JobKind]


def new_submission_id() -> str:
    return f"rlweb-{secrets.token_hex(12)}"


class Job(WithSpec, Deletable):
    """One submission to Ray. All kinds share one queue."""

    Kind = JobKind

    class Stage(models.TextChoices):
        """What a starting job waits for. See startup.py."""

        UPLOADING = "uploading"
        SUBMITTING = "submitting"
        PENDING = "pending"
        INSTALLING = "installing"
        CALLING = "calling"
        CONNECTING = "connecting"
        PLACING = "placing"
        SCALING = "scaling"
        BEHIND_OTHERS = "behind others"
        BUILDING = "building"

    kind = models.CharField(max_length=10, choices=job_kind_choices, default=Kind.TRAIN.value)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="jobs")
    spec = DataField(help_text="As it was when the job was queued.")
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="+")
    options = DataField(default=dict, help_text="Those of its kind.")
    start_checkpoint = models.ForeignKey(
        "Checkpoint", models.SET_NULL, null=True, related_name="started_jobs"
    )
    start_iteration = models.PositiveBigIntegerField(null=True, help_text="That checkpoint's.")
    borrowed: "models.ManyToManyField[Checkpoint, Any]" = models.ManyToManyField(
        "Checkpoint", related_name="borrowers", help_text="Its modules' first weights are in them."
    )
    retry = models.PositiveIntegerField(
        default=0, help_text="Deaths since someone started the run."
    )
    submission_id = models.CharField(max_length=40, unique=True, default=new_submission_id)
    token_digest = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001

    bundles = DataField()
    strategy = models.CharField(max_length=20)
    outside = DataField(default=list, help_text="What Ray Data needs beside the bundles.")
    nodes = DataField(default=list, help_text="For each bundle: as planned, then as placed.")

    # As the job found them, once it had built the Algorithm.
    actors = DataField(default=list)
    versions = DataField(default=dict)
    effective_config = DataField(default=dict)
    layers = DataField(default=dict)
    serving = DataField(default=dict, help_text="Where it serves a policy, and how clients fare.")

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True)
    traceback = models.TextField(blank=True)
    own_traceback = models.TextField(blank=True, help_text="Its part in the code package.")
    queued_at = models.DateTimeField(default=timezone.now, help_text="A retry keeps its place.")
    priority = models.SmallIntegerField(default=0, help_text="The higher goes first.")
    is_held = models.BooleanField("held", default=False, help_text="It waits, and others pass it.")
    submitted_at = models.DateTimeField(null=True)
    stage = models.CharField(max_length=20, choices=Stage, blank=True)
    stage_since = models.DateTimeField(null=True)
    heard_at = models.DateTimeField(null=True, help_text="When it last called, roughly.")
    advanced_at = models.DateTimeField(null=True, help_text="When its latest iteration came.")
    kill_at = models.DateTimeField(null=True, help_text="When a stopping job is ended by force.")
    ended_at = models.DateTimeField(null=True)
    owes_checkpoint = models.BooleanField(default=False, help_text="Someone has asked for one.")
    is_paused = models.BooleanField(default=False, help_text="Once it has stopped, queue another.")
    is_announced = models.BooleanField(default=False, help_text="Webhooks know of its end.")

    events_stored = models.PositiveBigIntegerField(default=0)
    superseded_after = models.PositiveBigIntegerField(
        null=True, help_text="The iteration at which the run's next job starts."
    )

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["run"],
                condition=models.Q(kind="train", state__in=[each.value for each in LIVE]),
                name="one_live_training_job",
            ),
        )
        indexes = (models.Index(fields=["is_announced"]),)

    def __str__(self) -> str:
        return self.submission_id

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    @property
    def folder(self) -> Path:
        """The start of the keys of the files that it uploads."""
        return Path("runs", str(self.run_id), f"job-{self.pk}")

    @property
    def declaration(self) -> Declaration:
        return JobKind(self.kind).declaration

    def is_superseded_at(self, iteration: int) -> bool:
        return self.superseded_after is not None and iteration > self.superseded_after

    @property
    def modules(self) -> list[str]:
        spec = self.parsed_spec
        return (
            spec.modules
            if spec.knows_its_modules
            else [*{**dict.fromkeys(spec.modules), **self.layers}]
        )

    @property
    def label(self) -> str:
        """Anyone may come to read it, so it gives no name."""
        return f"run {self.run_id}" if self.run_id else f"a {self.kind}"

    @property
    def project_id(self) -> int | None:
        return self.run.project_id if self.run else None

    @property
    def demand(self) -> Demand:
        needs = {"bundles": self.bundles, "strategy": self.strategy, "outside": self.outside}
        return Demand.from_data(needs)


class QueuedJob(Job):
    """For the admin panel."""

    class Meta:
        proxy = True
        verbose_name, verbose_name_plural = "queued job", "queued jobs"

    def __str__(self) -> str:
        return f"{self.kind} {self.run.label}" if self.run else self.label


def jobs_on_ray() -> models.QuerySet[Job]:
    """Someone's own script is running too, and is no job of Ray's."""
    return Job.objects.filter(state__in=ON_CLUSTER).exclude(run__origin=Run.Origin.REPORTED)


class Checkpoint(Deletable):
    job = models.ForeignKey(Job, models.CASCADE, related_name="checkpoints")
    iteration = models.PositiveBigIntegerField()
    env_steps = models.PositiveBigIntegerField()
    return_mean = models.FloatField(null=True, help_text="Null unless it is finite.")
    progress = DataField(help_text="The run's, as it then stood.")
    path = models.CharField(max_length=300, help_text="Of a zip, relative to the data folder.")
    size = models.PositiveBigIntegerField()
    buffer_path = models.CharField(
        max_length=300, blank=True, help_text="Only a run's latest has a replay buffer."
    )
    buffer_size = models.PositiveBigIntegerField(default=0)
    is_pinned = models.BooleanField("pinned", default=False)
    is_trusted = models.BooleanField(
        "trusted", default=True, help_text="A job may unpickle it. Those of launched runs are."
    )
    created_at = models.DateTimeField("saved", auto_now_add=True)

    def __str__(self) -> str:
        return f"iteration {self.iteration:,} of run {self.job.run_id}"

    def get_absolute_url(self) -> str:
        return reverse("checkpoint", args=[self.pk])

    @property
    def run(self) -> Run:
        assert self.job.run
        return self.job.run

    @property
    def project_id(self) -> int:
        return self.run.project_id

    @property
    def holds_env_changes(self) -> bool:
        """Those of 0.1.0, which are known by their fewer figures, hold no curriculum's stage."""
        return "filling" in self.progress

    @property
    def is_superseded(self) -> bool:
        return self.job.is_superseded_at(self.iteration)

    @property
    def modules(self) -> list[str]:
        """Less the snapshots that had not been made yet."""
        unmade = self.job.parsed_spec.snapshots[len(self.progress.get("pool", ())) :]
        return [each for each in self.job.modules if each not in unmade] or [SINGLE_MODULE]

    @property
    def networks(self) -> list[str]:
        """The modules that have weights."""
        spec = self.job.parsed_spec
        return [each for each in self.modules if spec.module(each).has_network]


class Upload(models.Model):
    """A file that a job has stored whole."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="uploads")
    name = models.CharField(max_length=120)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    is_claimed = models.BooleanField(default=False, help_text="An event has named it.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["job", "name"], name="one_upload_by_name"),)

    def __str__(self) -> str:
        return self.name


class Discarded(models.Model):
    """A file or folder that no row needs any more, and that is yet to be removed."""

    path = models.CharField(max_length=300, help_text="Relative to the data folder.")

    def __str__(self) -> str:
        return self.path


class RayRecord(models.Model):
    """A submission that Ray may still keep a record of. It outlives a job that is deleted."""

    submission_id = models.CharField(primary_key=True, max_length=40)

    def __str__(self) -> str:
        return self.submission_id


class LogChunk(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="log_chunks")
    text = models.TextField()
    start = models.BigIntegerField(default=0, help_text="Characters that the job logged before it.")

    class Meta:
        indexes = (models.Index(fields=["job", "start"]),)

    def __str__(self) -> str:
        return self.text[:80]


class Lease(models.Model):
    """Lets one worker at a time act. It lapses, so a worker that dies holds nothing for long."""

    name = models.CharField(primary_key=True, max_length=20)
    holder = models.CharField(max_length=32)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
