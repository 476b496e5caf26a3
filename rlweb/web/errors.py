"""The web app's errors, and how pages show them. For REST, see `rest.exception_handler`."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from django.contrib import messages
from django.core.exceptions import BadRequest, DisallowedHost, RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from trainer.spec.problems import SpecError, lines

WAS_REFUSED = "rlweb.was_refused"
"""The key in a request's META of a refusal that is answered with a redirect."""


class InvalidInput(Exception):
    """Something that the user gave, other than a spec, is refused. Messages are by field name."""

    def __init__(self, errors: dict[str, list[str]]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        return "\n".join(lines(self.errors))


INPUT_ERRORS = (InvalidInput, SpecError)
"""What to catch around a call that checks a spec as well as other input. Both have `errors`."""


class Conflict(Exception):
    """The request is well formed, but its subject is in the wrong state for it."""


@contextmanager
def conflicts_as_messages(request: HttpRequest) -> Iterator[None]:
    """Catches a Conflict, and shows its message on the next page."""
    try:
        yield
    except Conflict as error:
        messages.error(request, str(error))
        request.META[WAS_REFUSED] = True


def page_status(request: HttpRequest, errors: object) -> HTTPStatus:
    """Returns 400 for a form with errors, but 200 to htmx, which would not show a 400."""
    is_refused = errors and not request.headers.get("HX-Request")
    return HTTPStatus.BAD_REQUEST if is_refused else HTTPStatus.OK


def refusal(request: HttpRequest, code: HTTPStatus, reason: str) -> HttpResponse:
    """Returns an error as JSON or as a page, for a request that is refused before any view."""
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": reason}, status=code)
    return render(request, "refused.html", {"title": code.phrase, "reason": reason}, status=code)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    reason = str(exception) if isinstance(exception, BadRequest) else "The request cannot be read."
    if isinstance(exception, DisallowedHost):  # No page can be drawn for it.
        reason = "rlweb is not set up for this host name. Set RLWEB_URL to the address you use."
        return HttpResponse(reason, "text/plain", HTTPStatus.BAD_REQUEST)
    if isinstance(exception, TooManyFieldsSent | RequestDataTooBig):
        reason = "The request has more than 5,000 fields, or more than 16 MB in them."
    if request.path.startswith("/api/"):
        return JsonResponse({"errors": {"request": [reason]}}, status=HTTPStatus.BAD_REQUEST)
    return refusal(request, HTTPStatus.BAD_REQUEST, reason)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": "No such route. Routes have no trailing slash."}, status=404)
    return render(request, "404.html", status=404)
