from pathlib import Path

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models

from rlweb.web.fields import DataField


class DataSet(models.Model):
    name = models.CharField(
        max_length=100,
        unique=True,
        validators=[RegexValidator(r"^\w[\w./-]*\Z", "Use letters, digits, and _ . / or -.")],
        help_text="What a spec gives as offline_data.input_.",
    )
    path = models.CharField(
        max_length=1000,
        help_text="A Parquet file, or a folder of them, at this path on every node of the cluster. "
        "A relative path is within the data folder.",
    )
    columns = DataField(default=dict, editable=False)
    rows = models.PositiveBigIntegerField(default=0, editable=False)

    def __str__(self) -> str:
        return self.name

    @property
    def location(self) -> Path:
        return settings.DATA_DIR / self.path
