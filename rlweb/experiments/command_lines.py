"""Between a source's arguments and the one line in their field, which may hold a sweep's lists."""

import re
import shlex
from typing import Any

from trainer.spec import yaml_io
from trainer.spec.sweeping import LISTS, RANGES

_KINDS = "|".join((*LISTS, *RANGES))
_AXIS = rf"(?<!\S)(\{{\s*(?:{_KINDS})\s*:\s*\[[^{{}}]*\]\s*\}})(?!\S)"


def write(args: Any) -> str:
    if not isinstance(args, list):
        return yaml_io.write_inline(args)
    words = (yaml_io.write_inline(w) if isinstance(w, dict) else _quoted(str(w)) for w in args)
    return " ".join(words)


def _quoted(word: str) -> str:
    """Quotes a word as a shell would, and so that no part of it is taken for a sweep's list."""
    return re.sub(r"(?<=\s)\{", "''{", shlex.quote(word))


def read(text: str) -> Any:
    """Returns a script's command line as a list, or a function's arguments. Raises ValueError."""
    if re.fullmatch(_AXIS, text):
        axis = yaml_io.read_field(text, "args")
        is_whole = any(isinstance(value, list) for value in next(iter(axis.values())))
        return axis if is_whole else [axis]
    if re.match(r"\w+:\s", text):
        return yaml_io.read_field(f"{{{text}}}", "args")
    if text.startswith(("{", "[")) and not re.match(_AXIS, text):
        return yaml_io.read_field(text, "args")
    words: list[Any] = []
    for index, part in enumerate(re.split(_AXIS, text)):
        words += [yaml_io.read_field(part)] if index % 2 else shlex.split(part)
    return words
