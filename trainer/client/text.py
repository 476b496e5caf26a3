"""Makes other people's text safe to print: a name or a log must not control the terminal."""

import re

_COLOUR_OR_MOVE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Matches control characters but tabs and newlines, and the marks that reorder a line."""


def printable(text: str) -> str:
    """Returns the text without colours, and with any other control character spelt out.

    A carriage return would let a line hide the one before it, so it becomes a newline.
    """
    text = re.sub(r"\r\n?", "\n", _COLOUR_OR_MOVE.sub("", text))
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())
