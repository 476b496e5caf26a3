"""Reads a log a stretch at a time, and searches it."""

import re
from dataclasses import dataclass

from django.db.models import QuerySet
from django.db.models.functions import Length

from rlweb.runs.models import LogChunk

MAX_CHUNKS = 2000
MAX_CHARACTERS = 200_000
MAX_FOUND = 500
MAX_LINE = 2000
LINES_AROUND = 10


@dataclass(frozen=True)
class Stretch:
    text: str
    before: int
    after: int
    """These two are cursors for the stretches on either side."""
    has_more: bool
    """The log goes on in the direction in which it was read."""


def stretch_after(log: QuerySet[LogChunk], cursor: int) -> Stretch:
    return _stretch(log.filter(pk__gt=cursor).order_by("pk"), cursor)


def stretch_before(log: QuerySet[LogChunk], cursor: int | None) -> Stretch:
    """Returns the text just before the cursor, or with none the log's end."""
    earlier = log if cursor is None else log.filter(pk__lt=cursor)
    return _stretch(earlier.order_by("-pk"), cursor or 0)


def _stretch(chunks: QuerySet[LogChunk], cursor: int) -> Stretch:
    sizes = list(chunks.values_list("pk", Length("text"))[: MAX_CHUNKS + 1])
    taken: list[int] = []
    characters = 0
    for pk, size in sizes[:MAX_CHUNKS]:
        if characters >= MAX_CHARACTERS:
            break
        taken.append(pk)
        characters += size
    if not taken:
        return Stretch("", cursor, cursor, has_more=False)
    first, last = min(taken), max(taken)
    texts = chunks.filter(pk__range=(first, last)).order_by("pk").values_list("text", flat=True)
    return Stretch("".join(texts), first, last, has_more=len(taken) < len(sizes))


@dataclass(frozen=True)
class Found:
    count: int
    lines: list[tuple[int, str]]
    """The latest lines that match, each with its number."""


def search(text: str, wanted: str) -> Found:
    """Returns the lines that hold the wanted text, in either case."""
    needle, lines = wanted.lower(), text.split("\n")
    numbers = [number for number, line in enumerate(lines, start=1) if needle in line.lower()]
    shown = [(number, _cut(lines[number - 1], wanted)) for number in numbers[-MAX_FOUND:]]
    return Found(len(numbers), shown)


def lines_around(text: str, number: int) -> list[tuple[int, str]]:
    start = max(number - LINES_AROUND, 1)
    lines = text.removesuffix("\n").split("\n")[start - 1 : number + LINES_AROUND]
    return list(enumerate(map(_cut, lines), start=start))


def _cut(line: str, wanted: str = "") -> str:
    """Shortens a very long line, keeping the first place at which it has the wanted text."""
    if len(line) <= MAX_LINE:
        return line
    found = re.search(re.escape(wanted), line, re.IGNORECASE)
    start = max((found.start() if found else 0) - MAX_LINE // 2, 0)
    end = start + MAX_LINE
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"
