"""Rows that one person may delete while another acts on them."""

from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db import models
from django.http import Http404


class JustDeleted(Http404, ObjectDoesNotExist):
    """The subject of a request was deleted after the request had found it."""


class Deletable(models.Model):
    """A request that loses a race with this row's deletion gets the 404 that a later one would."""

    class Meta:
        abstract = True

    def refresh_from_db(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().refresh_from_db(*args, **kwargs)
        except ObjectDoesNotExist:
            raise JustDeleted(f"This {self._meta.verbose_name} has just been deleted.") from None
