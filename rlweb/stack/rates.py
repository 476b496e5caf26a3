"""Limits each caller's requests a minute. Each process of a web server keeps its own count."""

import ipaddress
import math
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from rest_framework.throttling import SimpleRateThrottle

from rlweb.accounts.models import Token
from rlweb.accounts.services import digest
from rlweb.runs.models import Job
from rlweb.web import plain_sql
from rlweb.web.errors import refusal
from rlweb.web.middleware import Handler, address_of


class CallerThrottle(SimpleRateThrottle):
    def get_rate(self) -> str:
        return f"{settings.REQUESTS_PER_MINUTE}/minute"

    def get_cache_key(self, request: HttpRequest, view: Any) -> str:
        return f"rate:{_caller(request)}"


def limit_rate(get_response: Handler) -> Handler:
    """Applies the throttle to every route.

    The REST framework would apply it to no page, and to no request that fails to authenticate.
    """

    def handle(request: HttpRequest) -> HttpResponse:
        throttle = CallerThrottle()
        if throttle.allow_request(request, view=None):  # type: ignore[arg-type]
            return get_response(request)
        seconds = math.ceil(throttle.wait() or 1)
        limit = settings.REQUESTS_PER_MINUTE
        reason = f"The limit is {limit:,} requests a minute. Try again in {seconds} s."
        response = refusal(request, HTTPStatus.TOO_MANY_REQUESTS, reason)
        response["Retry-After"] = seconds
        return response

    return handle


def _caller(request: HttpRequest) -> str:
    """Returns whose count it is. A token that is no one's counts against the address.

    A user's tokens are counted apart from their browsers, so that a busy script locks no one out.
    """
    if request.user.is_authenticated:
        return f"browsers:{request.user.pk}"
    if words := request.headers.get("Authorization", "").split():
        token = digest(words[-1])
        if request.path.startswith("/api/v1/ingest") and (
            jobs := plain_sql.select(Job, ("id",), "token_digest = %s", [token])
        ):
            return f"job:{jobs[0][0]}"
        if user := Token.objects.filter(digest=token).values_list("user", flat=True).first():
            return f"tokens:{user}"
    return f"address:{_network_of(address_of(request))}"


def _network_of(address: str) -> str:
    """One IPv6 host may take any address of its /64."""
    if ":" not in address or "." in address:
        return address
    return str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
