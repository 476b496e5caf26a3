from django.core.exceptions import BadRequest
from django.http import HttpRequest


def is_an_id(text: str) -> bool:
    """Digits, and few enough of them for a 64-bit column."""
    return text.isdecimal() and len(text) < 19


def whole_number(request: HttpRequest, name: str) -> int | None:
    """A cursor in a page's own query string."""
    text = request.GET.get(name, "")
    if text and not (text.isascii() and is_an_id(text)):
        raise BadRequest(f"{name} must be a whole number.")
    return int(text) if text else None
