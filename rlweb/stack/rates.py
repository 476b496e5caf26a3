"""Limits each caller's requests a minute. Each web server keeps its own count."""

import ipaddress
import time
from http import HTTPStatus

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse

from rlweb.accounts.models import Token
from rlweb.accounts.services import digest
from rlweb.runs.models import Job
from rlweb.web.errors import refusal
from rlweb.web.middleware import Handler, address_of


def limit_rate(get_response: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponse:
        key, now = f"rate:{_caller(request)}", time.time()
        began, count = cache.get(key) or (now, 0)
        left = max(round(began + 60 - now), 1)
        if count >= (most := settings.REQUESTS_PER_MINUTE):
            reason = f"The limit is {most:,} requests a minute. Try again in {left} s."
            response = refusal(request, HTTPStatus.TOO_MANY_REQUESTS, reason)
            response["Retry-After"] = left
            return response
        cache.set(key, (began, count + 1), began + 60 - now)
        return get_response(request)

    return handle


def _caller(request: HttpRequest) -> str:
    """Returns whose count it is. A token that is no one's counts against the address.

    A user's tokens are counted apart from their browsers, so that a busy script locks no one out.
    """
    if request.user.is_authenticated:
        return f"browsers:{request.user.pk}"
    if words := request.headers.get("Authorization", "").split():
        token = digest(words[-1])
        jobs = Job.objects.filter(token_digest=token).values_list("pk", flat=True)
        if request.path.startswith("/api/v1/ingest") and (job := jobs.first()):
            return f"job:{job}"
        if user := Token.objects.filter(digest=token).values_list("user", flat=True).first():
            return f"tokens:{user}"
    return f"address:{_network_of(address_of(request))}"


def _network_of(address: str) -> str:
    """One IPv6 host may take any address of its /64."""
    if ":" not in address or "." in address:
        return address
    return str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
