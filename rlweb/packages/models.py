from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.web.fields import DataField
from trainer.spec.validation.packages import DIGEST_SHOWN

BRING_CODE = "packages.bring_code"


class Package(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="packages")
    name = models.CharField(max_length=80, unique=True)
    folder = models.CharField(
        max_length=1000,
        blank=True,
        help_text="A folder on the server, of which a snapshot is taken at each launch.",
    )

    class Meta:
        permissions = (("bring_code", "Can bring code, which then runs on the cluster"),)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("package", args=[self.name])


class Snapshot(models.Model):
    """Its files never change. Their contents are in the store, each once."""

    package = models.ForeignKey(Package, models.CASCADE, related_name="snapshots")
    digest = models.CharField(max_length=64)
    files = DataField(help_text="By path: the digest of its content, and its size.")
    file_count = models.PositiveIntegerField()
    size = models.PositiveBigIntegerField()
    left_out = DataField(help_text="By path, the reason.")
    commit = models.CharField(max_length=64, blank=True)
    is_modified = models.BooleanField(default=False, help_text="Its files differ from the commit.")
    brought_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    brought_at = models.DateTimeField(help_text="The last time. This decides which is the latest.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["package", "digest"], name="one_snapshot_per_content"),
        )

    def __str__(self) -> str:
        return f"{self.package.name}@{self.short_digest}"

    def get_absolute_url(self) -> str:
        return reverse("package", args=[str(self)])

    @property
    def short_digest(self) -> str:
        return self.digest[:DIGEST_SHOWN]


class KnownSource(models.Model):
    """What a job found that a script or a function of a snapshot builds, with some arguments."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="+")
    key = models.CharField(max_length=64, unique=True)
    built = DataField()
    demand = DataField()
    agents = DataField()
    random_play = DataField(default=list, help_text="Each agent's figures.")

    def __str__(self) -> str:
        return self.key


class KnownEnvironment(models.Model):
    """The agents that a job found in a package's environment, for the editor to check against."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="+")
    key = models.CharField(max_length=64, unique=True)
    agents = DataField()
    random_play = DataField(default=list, help_text="Each agent's figures, once it is checked.")

    def __str__(self) -> str:
        return self.key


class Variables(models.Model):
    """Environment variables that a user has given for their code. See `variables.py`."""

    key = models.CharField(max_length=40, unique=True)
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    names = DataField()
    encrypted = models.TextField()
    stored_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "variables"

    def __str__(self) -> str:
        return self.key
