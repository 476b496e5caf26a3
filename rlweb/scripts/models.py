import posixpath
import shlex

from django.db import models
from django.db.models import QuerySet
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.runs.models import Job, Run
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
