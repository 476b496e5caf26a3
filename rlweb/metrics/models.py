"""Points arrive as a Row per iteration, and are later packed into a Chunk per Block and Metric.

Arrays are little-endian, and hold NaN and infinity as they are.
"""

import numpy as np
from django.db import models

from rlweb.runs.models import Job, Run

IDS = np.dtype("<i8")
VALUES = np.dtype("<f8")
POSITIONS = np.dtype("<u2")
AXES = np.dtype([("iteration", "<i8"), ("env_steps", "<i8"), ("wall_time", "<f8")])


class Metric(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="metrics")
    name = models.CharField(max_length=500)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["run", "name"], name="one_metric_per_name"),)

    def __str__(self) -> str:
        return self.name


class Row(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="rows")
    iteration = models.PositiveBigIntegerField()
    env_steps = models.PositiveBigIntegerField()
    wall_time = models.FloatField()
    metric_ids = models.BinaryField()
    values = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["job", "iteration"], name="one_row_each"),)

    def __str__(self) -> str:
        return f"iteration {self.iteration}"


class Block(models.Model):
    """Consecutive iterations of one job. It never changes, but a longer one may replace it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="blocks", db_index=False)
    last_iteration = models.PositiveBigIntegerField(default=0)
    axes = models.BinaryField()

    class Meta:
        indexes = (models.Index(fields=["job", "last_iteration"]),)

    def __str__(self) -> str:
        return f"block {self.pk}"


class Chunk(models.Model):
    block = models.ForeignKey(Block, models.CASCADE, related_name="chunks", db_index=False)
    metric = models.ForeignKey(Metric, models.CASCADE, related_name="chunks")
    positions = models.BinaryField(null=True, help_text="In the block. Null if it has them all.")
    values = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["block", "metric"], name="one_chunk_each"),)

    def __str__(self) -> str:
        return f"chunk {self.pk}"
