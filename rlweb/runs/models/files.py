"""The rows of stored files: checkpoints, uploads, and files that are yet to be removed."""

from django.db import models
from django.urls import reverse

from rlweb.runs.models.jobs import Job
from rlweb.runs.models.runs import Run
from rlweb.web.deletable import Deletable
from rlweb.web.fields import DataField
from trainer.spec.fitting import SINGLE_MODULE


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
        """Whether it stores callbacks' changes to the environment, such as a curriculum's.

        Checkpoints of 0.1.0 do not. They are told by the lack of `filling` in their progress.
        """
        return "filling" in self.progress

    @property
    def is_superseded(self) -> bool:
        return self.job.is_superseded_at(self.iteration)

    @property
    def modules(self) -> list[str]:
        """The names of its modules, without the self-play snapshots that were made later."""
        unmade = self.job.parsed_spec.snapshots[len(self.progress.get("pool", ())) :]
        return [name for name in self.job.modules if name not in unmade] or [SINGLE_MODULE]

    @property
    def networks(self) -> list[str]:
        """The names of its modules that have weights."""
        spec = self.job.parsed_spec
        return [name for name in self.modules if spec.module(name).has_network]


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
