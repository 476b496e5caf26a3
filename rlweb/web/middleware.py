"""What is refused before any view: by its size, or for a NUL in it."""

import ipaddress
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from rlweb.web.errors import refusal

Handler = Callable[[HttpRequest], HttpResponse]


def refuse_nul(get_response: Handler) -> Handler:
    """Refuses a path or query with a NUL character, which PostgreSQL cannot be asked for."""

    def handle(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path:
            raise Http404
        if any("\0" in value for _, values in request.GET.lists() for value in values):
            raise BadRequest("The query has a NUL character.")
        return get_response(request)

    return handle


def address_of(request: HttpRequest) -> str:
    """Returns the client's IP address.

    A proxy adds the address that it saw to the end of the header. What comes before that is the
    client's own claim.
    """
    is_proxied = settings.NETWORK == "tls-proxy"
    passed_on = request.headers.get("X-Forwarded-For", "") if is_proxied else ""
    try:
        return str(ipaddress.ip_address(passed_on.rpartition(",")[2].strip()))
    except ValueError:
        return str(request.META.get("REMOTE_ADDR", ""))


class LimitBody(MiddlewareMixin):
    """Refuses a body whose declared length is too large, before any of it is read."""

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        assert request.resolver_match
        usual = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        most = settings.UPLOAD_LIMITS.get(request.resolver_match.url_name or "", usual)
        if int(request.META.get("CONTENT_LENGTH") or 0) <= most:
            return None
        reason = f"The body is too large. The limit here is {most // 2**20:,} MB."
        return refusal(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
