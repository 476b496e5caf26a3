from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project


class SavedView(models.Model):
    """A list or a comparison under a name. Its URL holds all of it."""

    class Page(models.TextChoices):
        LIST = "runs"
        COMPARISON = "compare"

    project = models.ForeignKey(Project, models.CASCADE, related_name="views")
    name = models.CharField(max_length=80)
    page = models.CharField(max_length=10, choices=Page)
    query = models.TextField()

    class Meta:
        ordering = ("name",)
        constraints = (models.UniqueConstraint(fields=["project", "name"], name="one_view_each"),)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"{reverse(self.page)}?{self.query}"
