"""A report's text: Markdown, in which a fence such as this one stands for a figure.

    ```rlweb chart
    run: 12
    metric: return_mean
    ```

A value is the rest of its line, so a search or a group's name needs no quoting, as it would in
YAML. Only one that a line cannot hold as it is gets written as a JSON string.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.utils.safestring import SafeString, mark_safe
from markdown_it.token import Token

from rlweb.web import markdown
from rlweb.web.errors import InvalidInput

MAX_TEXT = 100_000
MAX_BLOCKS = 50
MAX_BLOCK_TEXT = 5_000

Options = Mapping[str, Sequence[str]]
_MARK = "rlweb"


class BlockError(Exception):
    """A block cannot be shown. The message stands in its place."""

    def __init__(self, reason: str, *, is_live: bool = False) -> None:
        super().__init__(reason)
        self.is_live = is_live
        """Its run is live, and may yet log what is missing."""


@dataclass(frozen=True)
class Block:
    kind: str
    body: str
    line: int = 1

    @property
    def key(self) -> str:
        """Names the block by what it says, wherever in the text it moves."""
        return hashlib.sha256(f"{self.kind}\n{self.body}".encode()).hexdigest()[:20]

    @property
    def source(self) -> str:
        return f"```{_MARK} {self.kind}\n{self.body}```"

    @classmethod
    def of(cls, kind: str, options: Options) -> "Block":
        lines = (f"{name}: {_written(value)}\n" for name in options for value in options[name])
        return cls(kind, "".join(lines))

    def options(self) -> dict[str, list[str]]:
        """Returns the values under each name. Raises BlockError."""
        if len(self.body) > MAX_BLOCK_TEXT:
            raise BlockError(f"A block has at most {MAX_BLOCK_TEXT:,} characters.")
        options: dict[str, list[str]] = {}
        for line in filter(None, map(str.strip, self.body.split("\n"))):
            if not (found := re.fullmatch(r"(\w+) *:(.*)", line)):
                raise BlockError(f"Each line is `name: value`, unlike: {line[:80]}")
            options.setdefault(found[1], []).append(_read(found[2].strip()))
        return options


def _written(value: str) -> str:
    is_plain = value.isprintable() and value == value.strip() and not value.startswith('"')
    return value if is_plain else json.dumps(value)


def _read(value: str) -> str:
    try:
        return json.loads(value) if value.startswith('"') else value
    except ValueError:  # A search may begin with a quoted word.
        return value


@dataclass(frozen=True)
class Prose:
    tokens: list[Token]

    @property
    def html(self) -> SafeString:
        return mark_safe(markdown.html_of(self.tokens))


def parts_of(text: str) -> list[Prose | Block]:
    """Splits the text at its blocks. A fence within a list or a quotation is only code."""
    parts: list[Prose | Block] = []
    for token in markdown.parse(text):
        mark, *kind = token.info.lower().split() or [""]
        if token.type == "fence" and token.level == 0 and mark == _MARK and token.map:
            parts.append(Block(" ".join(kind), token.content, token.map[0] + 1))
        elif parts and isinstance(parts[-1], Prose):
            parts[-1].tokens.append(token)
        else:
            parts.append(Prose([token]))
    return parts


def blocks_in(text: str) -> list[Block]:
    return [part for part in parts_of(text) if isinstance(part, Block)]


def cleaned(text: str) -> str:
    """Returns the text as it is stored. Raises InvalidInput past a limit."""
    text = re.sub(r"\r\n?", "\n", text).lstrip("\n").rstrip()
    if len(text) > MAX_TEXT:
        fault = f"A report has at most {MAX_TEXT:,} characters, and this has {len(text):,}."
    elif "\0" in text:
        fault = "It has a NUL character."
    elif (count := len(blocks_in(text))) > MAX_BLOCKS:
        fault = f"A report has at most {MAX_BLOCKS} blocks, and this has {count:,}."
    else:
        return text
    raise InvalidInput({"text": [fault]})


def appended(text: str, source: str) -> str:
    """Returns the text with a block at its end, after closing any fence that would swallow it."""
    last = markdown.parse(f"{text}\n\nend")[-1]
    closing = f"\n{last.markup}" if last.type == "fence" else ""
    return f"{text}{closing}\n\n{source}".lstrip("\n")
