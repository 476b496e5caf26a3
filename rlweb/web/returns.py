"""A return as a column. SQLite has no NaN, so null stands for it."""

import math

from django.db import models


class Returning(models.Model):
    stored_return = models.FloatField(null=True)

    class Meta:
        abstract = True

    @property
    def total_return(self) -> float:
        return math.nan if self.stored_return is None else self.stored_return


def storable(value: float) -> float | None:
    return None if math.isnan(value) else value
