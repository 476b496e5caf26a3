from pathlib import Path

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models

from rlweb.accounts.models import Project
from rlweb.web.fields import DataField

NAME = RegexValidator(r"^\w[\w./-]*\Z", "Use letters, digits, and _ . / or -.")


class DataSet(models.Model):
    """One that was recorded has a project, and its `path` is a key in the store.

    One that an administrator has registered has none, and is shared by all projects.
    """

    name = models.CharField(
        max_length=100,
        unique=True,
        validators=[NAME],
        help_text="What a spec gives as offline_data.input_.",
    )
    path = models.CharField(
        max_length=1000,
        help_text="A Parquet file, or a folder of them, at this path on every node of the cluster. "
        "A relative path is within the data folder.",
    )
    columns = DataField(default=dict, editable=False)
    rows = models.PositiveBigIntegerField(default=0, editable=False)
    project = models.ForeignKey(
        Project, models.PROTECT, null=True, editable=False, related_name="datasets"
    )
    recording = DataField(
        default=dict, editable=False, help_text="Where it came from, and what its job told of it."
    )

    def __str__(self) -> str:
        return self.name

    @property
    def file_name(self) -> str:
        """What a recorded one's file is downloaded as."""
        return f"{self.name.replace('/', '--')}.parquet"

    @property
    def location(self) -> Path:
        return settings.DATA_DIR / self.path
