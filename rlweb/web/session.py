"""Lets an open page outlive its sign-in. `session.js` is the other half."""

import hashlib
from http import HTTPStatus

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from rlweb.web.errors import refusal


def csrf_version(request: HttpRequest) -> str:
    """Returns a name for the browser's CSRF secret, which each sign-in replaces.

    Tokens cannot be compared for this, since each is masked anew.
    """
    get_token(request)
    return hashlib.sha256(request.META["CSRF_COOKIE"].encode()).hexdigest()[:12]


@login_not_required
@require_GET
@never_cache
def state(request: HttpRequest) -> HttpResponse:
    """Says whether the browser is signed in, and gives a token that its forms can send."""
    return JsonResponse(
        {
            "signed_in": request.user.is_authenticated,
            "csrf_version": csrf_version(request),
            "csrf_token": get_token(request),
        }
    )


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = (
        "Nothing was changed. The form came from an earlier sign-in or from another site, or the "
        "browser refuses cookies. Go back, and send it again."
    )
    return refusal(request, HTTPStatus.FORBIDDEN, f"{advice} ({reason})")
