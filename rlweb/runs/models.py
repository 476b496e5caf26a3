import secrets
from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.packages.models import Snapshot
from trainer.spec.bundles import Demand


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


class Run(models.Model):
    class Origin(models.TextChoices):
        LAUNCHED = "launched"
        IMPORTED = "imported"
        REPORTED = "reported"

    project = models.ForeignKey(Project, models.PROTECT, related_name="runs")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="runs")
    origin = models.CharField(max_length=10, choices=Origin, default=Origin.LAUNCHED)
    name = models.CharField(max_length=120)
    spec = models.JSONField()
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="runs")
    algorithm = models.CharField(max_length=20)
    env = models.CharField("environment", max_length=200)
    seed = models.PositiveIntegerField()
    created_at = models.DateTimeField("created", auto_now_add=True)

    # Those of its latest training job; `lifecycle.move` changes both together.
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True)

    # Kept up at ingest, so that a list of runs reads no points.
    iteration = models.PositiveBigIntegerField(default=0)
    env_steps = models.PositiveBigIntegerField(default=0)
    wall_time = models.FloatField(default=0)
    episode_count = models.PositiveBigIntegerField(default=0)
    runner_restarts = models.PositiveBigIntegerField(default=0)
    return_mean = models.FloatField(null=True)
    best_return = models.FloatField(null=True)
    sparkline = models.JSONField(default=list)
    sparkline_stride = models.PositiveBigIntegerField(default=1)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def is_live(self) -> bool:
        return self.state in LIVE

    @property
    def folder(self) -> Path:
        """Relative to the data folder."""
        return Path("runs", str(self.pk))

    @property
    def job(self) -> "Job | None":
        """Its latest training job."""
        training = (job for job in self.jobs.all() if job.kind == Job.Kind.TRAIN)
        return max(training, key=lambda job: job.pk, default=None)


def new_submission_id() -> str:
    return f"rlweb-{secrets.token_hex(12)}"


class Job(models.Model):
    """One submission to Ray. All kinds share one queue, in the order of their ids."""

    class Kind(models.TextChoices):
        TRAIN = "train"
        CHECK = "check"
        EVALUATE = "evaluate"
        EXPORT = "export"
        REPLAY = "replay"
        SERVE = "serve"

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.TRAIN)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="jobs")
    spec = models.JSONField(help_text="As it was when the job was queued.")
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="+")
    start_checkpoint = models.ForeignKey("Checkpoint", models.RESTRICT, null=True, related_name="+")
    submission_id = models.CharField(max_length=40, unique=True, default=new_submission_id)
    token_digest = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001

    bundles = models.JSONField()
    strategy = models.CharField(max_length=20)
    outside = models.JSONField(default=list, help_text="What Ray Data needs beside the bundles.")
    anyway = models.BooleanField(default=False, help_text="Submitted even if it does not fit.")
    nodes = models.JSONField(default=list, help_text="For each bundle: as planned, then as placed.")

    # As the job found them, once it had built the Algorithm.
    actors = models.JSONField(default=list)
    versions = models.JSONField(default=dict)
    effective_config = models.JSONField(default=dict)
    layers = models.JSONField(default=dict)

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    reason = models.TextField(blank=True)
    traceback = models.TextField(blank=True)
    own_traceback = models.TextField(blank=True, help_text="Its part in the code package.")
    submitted_at = models.DateTimeField(null=True)
    kill_at = models.DateTimeField(null=True, help_text="When a stopping job is ended by force.")
    ended_at = models.DateTimeField(null=True)

    events_stored = models.PositiveBigIntegerField(default=0)
    superseded_after = models.PositiveBigIntegerField(
        null=True, help_text="The iteration at which the run's next job starts."
    )

    def __str__(self) -> str:
        return self.submission_id

    @property
    def label(self) -> str:
        return f"run {self.run_id} ({self.run})" if self.run_id else f"a {self.kind}"

    @property
    def demand(self) -> Demand:
        needs = {"bundles": self.bundles, "strategy": self.strategy, "outside": self.outside}
        return Demand.from_data(needs)


class Checkpoint(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="checkpoints")
    iteration = models.PositiveBigIntegerField()
    env_steps = models.PositiveBigIntegerField()
    path = models.CharField(max_length=300, help_text="Relative to the data folder.")
    size = models.PositiveBigIntegerField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.path

    @property
    def location(self) -> Path:
        return settings.DATA_DIR / self.path


class LogChunk(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="log_chunks")
    text = models.TextField()

    def __str__(self) -> str:
        return self.text[:80]


class Lease(models.Model):
    """Lets one worker at a time act. It lapses, so a worker that dies holds nothing for long."""

    name = models.CharField(primary_key=True, max_length=20)
    holder = models.CharField(max_length=32)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
