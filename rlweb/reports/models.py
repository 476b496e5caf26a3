from django.db import models
from django.urls import reverse

from rlweb.accounts.models import Project, User
from rlweb.artifacts.store import REPORTS
from rlweb.web.deletable import Deletable
from rlweb.web.fields import DataField

MAX_TITLE = 200


class Report(Deletable):
    project = models.ForeignKey(Project, models.PROTECT, related_name="reports")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    title = models.CharField(max_length=MAX_TITLE)
    text = models.TextField(blank=True, help_text="Markdown, with a fenced block for each figure.")
    version = models.PositiveIntegerField(default=1, help_text="It rises with each change.")
    additions = DataField(
        default=list, help_text="The blocks that were added since the last edit, a version each."
    )
    created_at = models.DateTimeField(auto_now_add=True)
    saved_at = models.DateTimeField(auto_now=True)
    saved_by = models.CharField(max_length=150)
    frozen_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("report", args=[self.pk])

    @property
    def folder(self) -> str:
        return f"{REPORTS}/{self.pk}"


class FrozenBlock(models.Model):
    """What a block showed when its report was frozen. It refers to no run."""

    report = models.ForeignKey(Report, models.CASCADE, related_name="frozen_blocks")
    key = models.CharField(max_length=64)
    html = models.TextField()
    data = models.TextField(help_text="What its chart draws, as JSON.")
    files = DataField(help_text="The key and the content type of each of its copies, by name.")
    projects = DataField(help_text="The ids of the projects whose runs it shows.")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["report", "key"], name="one_block_each"),)

    def __str__(self) -> str:
        return f"block {self.key} of report {self.report_id}"
