from collections.abc import Collection, Iterable

from django.core.exceptions import BadRequest
from django.http import HttpRequest

from trainer.spec.problems import suggest

_MOST_NAMED = 20


def is_an_id(text: str) -> bool:
    """Returns whether the text is digits, and few enough of them for a 64-bit column."""
    return text.isdecimal() and len(text) < 19


def whole_number(request: HttpRequest, name: str) -> int | None:
    """Returns a whole number from a page's query string, or None. Raises BadRequest."""
    text = request.GET.get(name, "")
    if text and not (text.isascii() and is_an_id(text)):
        raise BadRequest(f"{name} must be a whole number.")
    return int(text) if text else None


def unknown_among(given: Iterable[object], known: Collection[str]) -> dict[str, list[str]]:
    """Returns an error for each given name that is not known, with the nearest one that is."""
    choices = f" It takes {', '.join(known)}." if known else " It takes none."
    unknown = [str(name)[:100] for name in given if name not in known][:_MOST_NAMED]
    return {
        name: [f"This route has no such parameter.{suggest(name, known) or choices}"]
        for name in unknown
    }
