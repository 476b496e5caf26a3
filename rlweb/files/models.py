from django.conf import settings
from django.db import models
from django.urls import reverse

from rlweb.runs.models import Job, Run
from rlweb.web.fields import DataField
from trainer.report.outputs import MAX_PATH


class File(models.Model):
    """The latest version of one path in one of a job's folders."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="files")
    run = models.ForeignKey(
        Run,
        models.CASCADE,
        null=True,
        related_name="files",
        help_text="Null in a script's own folder, which all its runs share.",
    )
    folder = models.CharField(max_length=32, help_text="Each node of each job has its own.")
    node = models.CharField(max_length=100)
    path = models.CharField(max_length=MAX_PATH)
    size = models.PositiveBigIntegerField()
    modified_ns = models.PositiveBigIntegerField(help_text="By its node's clock.")
    sha256 = models.CharField(max_length=64)
    key = models.CharField(max_length=300)
    is_outdated = models.BooleanField(default=False, help_text="A later version was not kept.")
    stored_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["job", "folder", "path"], name="one_file_by_path"),
        )

    def __str__(self) -> str:
        return self.path

    def get_absolute_url(self) -> str:
        return reverse("api-file", args=[self.pk])


class Omission(models.Model):
    """Names the files of a job that were not kept for one reason."""

    MOST_NAMED = 10

    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    reason = models.TextField(help_text="A sentence, with the limit as it then was.")
    paths = DataField(default=list)
    has_more = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"{self.reason} Not kept: {', '.join(self.paths)}{self.others}."

    @property
    def others(self) -> str:
        return " and others" if self.has_more else ""


def describe_limits() -> str:
    count, total, one = settings.FILES_PER_RUN, settings.FILE_BYTES_PER_RUN, settings.FILE_BYTES
    return f"{count:,} files and {total // 10**6:,} MB, with at most {one // 10**6:,} MB in one"
