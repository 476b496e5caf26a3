"""Rows that one person may delete while another acts on them."""

from http import HTTPStatus

from django.db import models
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from rlweb.web.errors import refusal


class Deletable(models.Model):
    class Meta:
        abstract = True


class JustDeleted(MiddlewareMixin):
    """Gives a request that loses a race with a deletion the 404 that a later one would get."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        for model in Deletable.__subclasses__():
            if isinstance(error, model.DoesNotExist):
                reason = f"This {model._meta.verbose_name} has just been deleted."
                return refusal(request, HTTPStatus.NOT_FOUND, reason)
        return None
