"""The end of a job's output, with the recent tracebacks that later lines have pushed out of it."""

import re
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from trainer.ray_internals import messages

LINES = 1000
TRACEBACK_KEPT_S = 600
"""Long enough to explain runners that keep crashing, though RLlib waits a minute to restart one."""
_MAX_CHARACTERS = 2000
_MAX_PROCESSES = 50
_TRACEBACK_LINE = re.compile(r'Traceback \(most recent|File ".*?", line \d')
_FOLLOWING = 6
"""The lines after a frame that may hold its source and the error."""


@dataclass
class _Tracebacks:
    """One process's tracebacks. It prints nothing after a crash, so that one is never dropped."""

    lines: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=LINES))
    still_to_keep: int = 0
    seen_at: float = 0.0


class RecentLines:
    def __init__(self) -> None:
        self.count = 0
        """How many lines have been added in all."""
        self._lock = threading.RLock()
        self._latest: deque[tuple[int, str]] = deque(maxlen=LINES)
        self._tracebacks: dict[str, _Tracebacks] = {}

    def add(self, text: str) -> None:
        with self._lock:
            for line in text.splitlines():
                self.count += 1
                self._add(self.count, line[:_MAX_CHARACTERS])

    def text(self) -> str:
        since = time.monotonic() - TRACEBACK_KEPT_S
        with self._lock:
            by_number = dict(self._latest)
            for tracebacks in self._tracebacks.values():
                if tracebacks.seen_at > since:
                    by_number.update(tracebacks.lines)
        return "\n".join(by_number[number] for number in sorted(by_number))

    def _add(self, number: int, line: str) -> None:
        self._latest.append((number, line))
        if not (relayed := messages.parse_relayed(line)):
            return
        tracebacks = self._tracebacks.get(relayed.process)
        if _TRACEBACK_LINE.search(line) or messages.announces_a_crash(line):
            tracebacks = self._tracebacks.setdefault(relayed.process, _Tracebacks())
            tracebacks.still_to_keep, tracebacks.seen_at = 1 + _FOLLOWING, time.monotonic()
            if len(self._tracebacks) > _MAX_PROCESSES:
                del self._tracebacks[next(iter(self._tracebacks))]
        if tracebacks and tracebacks.still_to_keep:
            tracebacks.still_to_keep -= 1
            tracebacks.lines.append((number, line))
