from django.db import models
from django.db.models import QuerySet

from rlweb.accounts.models import Project, User
from rlweb.runs.models import Job, Run


class Script(models.Model):
    """One launch of a user's script. Each Algorithm that it builds is a run."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="script")
    project = models.ForeignKey(Project, models.PROTECT, related_name="scripts")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="scripts")
    name = models.CharField(max_length=120)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        return f"script {self.pk}, {self.name}"

    @property
    def runs(self) -> QuerySet[Run]:
        """Oldest first."""
        return Run.objects.filter(pk__in=self.job.children.values("run")).order_by("pk")
