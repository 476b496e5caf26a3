from django.core.exceptions import BadRequest
from django.http import HttpRequest


def whole_number(request: HttpRequest, name: str) -> int | None:
    """A cursor in a page's own query string."""
    text = request.GET.get(name, "")
    if text and not (text.isascii() and text.isdigit() and len(text) < 19):
        raise BadRequest(f"{name} must be a whole number.")
    return int(text) if text else None
