from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project, User


class SavedView(models.Model):
    """A list or a comparison under a name. Its URL holds all of it.

    It is shared with a project, or else it has an owner, who alone sees it.
    """

    class Page(models.TextChoices):
        LIST = "runs"
        COMPARISON = "compare"

    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="views")
    owner = models.ForeignKey(
        User, models.CASCADE, null=True, related_name="+", help_text="Of a view in no project."
    )
    name = models.CharField(max_length=80)
    page = models.CharField(max_length=10, choices=Page)
    query = models.TextField()

    class Meta:
        ordering = ("name",)
        constraints = (
            models.UniqueConstraint(fields=["project", "name"], name="one_view_each"),
            models.UniqueConstraint(fields=["owner", "name"], name="one_own_view_each"),
        )

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"{reverse(self.page)}?{self.query}"
