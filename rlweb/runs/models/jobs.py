"""A job, with its log and the rows that the scheduler keeps."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils import timezone

from rlweb.artifacts.store import DATASETS
from rlweb.packages.models import Snapshot
from rlweb.runs.models.runs import LIVE, ON_CLUSTER, Run, State, WithSpec
from rlweb.web.deletable import Deletable
from rlweb.web.fields import DataField
from trainer.report.job_kinds import Declaration, JobKind
from trainer.report.trials import TRIAL_PROCESS
from trainer.spec.building.bundles import Demand

if TYPE_CHECKING:
    from rlweb.runs.models.files import Checkpoint

SCRIPT_FOLDERS = "runs/script-"
"""Begins the key of each file that a script's own job uploads."""


def job_kind_choices() -> list[tuple[str, str]]:
    """Returns the kinds of job. With a function as its choices, a new kind needs no migration."""
    return [(kind.value, kind.declaration.title) for kind in JobKind]


def new_submission_id() -> str:
    return f"rlweb-{secrets.token_hex(12)}"


class Job(WithSpec, Deletable):
    """One submission to Ray. All kinds share one queue."""

    Kind = JobKind

    class Stage(models.TextChoices):
        """What a starting job waits for. See `rlweb.scheduler.startup`."""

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
    built = DataField(default=dict, help_text="What the source in its spec builds.")
    parent = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        related_name="children",
        help_text="The script that runs it.",
    )
    reading = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        related_name="waiting_jobs",
        help_text="The job that reads its source, until it has been planned by what that found.",
    )
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="+")
    options = DataField(default=dict, help_text="Those of its kind.")
    start_checkpoint = models.ForeignKey(
        "Checkpoint", models.SET_NULL, null=True, related_name="started_jobs"
    )
    start_iteration = models.PositiveBigIntegerField(null=True, help_text="That checkpoint's.")
    warm_start_checkpoints: "models.ManyToManyField[Checkpoint, Any]" = models.ManyToManyField(
        "Checkpoint",
        related_name="warm_started_jobs",
        db_table="runs_job_borrowed",
        help_text="Its modules' first weights are in them.",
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
    fast_path = DataField(default=dict, help_text="The parts in use, and why not the others.")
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
    owes_changes = models.BooleanField(default=False, help_text="It has some yet to answer.")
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
                condition=models.Q(kind="train", state__in=[state.value for state in LIVE]),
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
        """The prefix of the keys of the files that the job uploads."""
        if self.kind == JobKind.DATASET:  # A data set outlives its run, and so that run's folder.
            return Path(DATASETS, f"job-{self.pk}")
        if self.kind == JobKind.SCRIPT:
            return Path(f"{SCRIPT_FOLDERS}{self.pk}")
        return Path("runs", str(self.run_id), f"job-{self.pk}")

    @property
    def declaration(self) -> Declaration:
        return JobKind(self.kind).declaration

    def is_superseded_at(self, iteration: int) -> bool:
        return self.superseded_after is not None and iteration > self.superseded_after

    @property
    def modules(self) -> list[str]:
        """The names of the spec's modules, then of any more that the job found it had built."""
        spec = self.parsed_spec
        if spec.knows_its_modules:
            return spec.modules
        return list(dict.fromkeys([*spec.modules, *self.layers]))

    @property
    def label(self) -> str:
        """A name that any user may see. It leaves out the run's name, which may be private."""
        return f"run {self.run_id}" if self.run_id else f"a {self.kind}"

    @property
    def project_id(self) -> int | None:
        return self.run.project_id if self.run else None

    @property
    def demand(self) -> Demand:
        needs = {"bundles": self.bundles, "strategy": self.strategy, "outside": self.outside}
        return Demand.from_data(needs)

    @property
    def process(self) -> str:
        """Names the process of its script that a job trains in. It is empty for any other job."""
        return self.options.get("process", "")

    @property
    def is_in_trial(self) -> bool:
        return self.process.startswith(TRIAL_PROCESS)


class QueuedJob(Job):
    """A proxy that gives the queue a page of its own in the admin panel."""

    class Meta:
        proxy = True
        verbose_name, verbose_name_plural = "queued job", "queued jobs"

    def __str__(self) -> str:
        if self.kind == JobKind.SCRIPT:
            return self.script.label
        return f"{self.kind} {self.run.label}" if self.run else self.label


def jobs_on_ray() -> models.QuerySet[Job]:
    """Returns the jobs on the cluster. Reported runs are left out: Ray does not run them."""
    return Job.objects.filter(state__in=ON_CLUSTER).exclude(run__origin=Run.Origin.REPORTED)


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
