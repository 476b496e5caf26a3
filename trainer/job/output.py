"""Sends what the job prints to rlweb. Ray relays the actors' output through this process."""

import re
import sys
from collections import deque
from collections.abc import Callable
from typing import Any, TextIO

from trainer.report.events import Event, Log

MAX_CHARACTERS = 10_000_000
_PIECE = 100_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\x00")
_LINES_KEPT = 1000
_latest: deque[str] = deque(maxlen=_LINES_KEPT)


class _Budget:
    left = MAX_CHARACTERS


class Tee:
    def __init__(self, stream: TextIO, send: Callable[[Event], int], budget: _Budget) -> None:
        self._stream = stream
        self._send = send
        self._budget = budget
        self._unfinished = ""

    def write(self, text: str) -> int:
        lines, newline, self._unfinished = (self._unfinished + text).rpartition("\n")
        if newline and self._budget.left > 0:
            kept = _COLOURS.sub("", lines[: self._budget.left]) + "\n"
            self._budget.left -= len(lines) + 1
            if self._budget.left <= 0:
                kept += f"[The log ends here: it has reached {MAX_CHARACTERS:,} characters.]\n"
            kept = kept.encode(errors="replace").decode()
            _latest.extend(kept.splitlines()[-_LINES_KEPT:])
            for start in range(0, len(kept), _PIECE):
                self._send(Log(text=kept[start : start + _PIECE]))
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def latest_lines() -> str:
    return "\n".join(_latest.copy())


def capture(send: Callable[[Event], int]) -> None:
    budget = _Budget()
    sys.stdout = Tee(sys.stdout, send, budget)
    sys.stderr = Tee(sys.stderr, send, budget)
