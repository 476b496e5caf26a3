"""Events that rlweb has not yet acknowledged, on the job's disk, so that memory stays flat."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from trainer.report.events import Event


class Journal:
    """A split event counts once in `append` and `acknowledged`. To rlweb, each part counts."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._sizes: deque[int] = deque()
        self._start = 0
        self._parts: deque[bytes] = deque()
        """What is left to send of the oldest event, if that was split."""
        self.acknowledged = 0
        self.stored = 0
        """rlweb's count."""

    def __len__(self) -> int:
        return len(self._sizes)

    def last_number(self) -> int:
        """Returns the number of the latest event that was appended."""
        with self._lock:
            return self.acknowledged + len(self._sizes)

    def append(self, event: Event) -> int:
        """Returns its number."""
        line = event.model_dump_json().encode() + b"\n"
        with self._lock:
            self._file.seek(0, 2)
            self._file.write(line)
            self._sizes.append(len(line))
            return self.acknowledged + len(self._sizes)

    def pending(self, max_bytes: int) -> list[bytes]:
        """Returns the oldest waiting events that fit, and one at least."""
        with self._lock:
            lines: list[bytes] = []
            for line in self._parts or self._lines():
                max_bytes -= len(line)
                if lines and max_bytes < 0:
                    break
                lines.append(line)
            return lines

    def replace_oldest(self, parts: list[bytes]) -> None:
        """Puts these in place of the first that `pending` returns."""
        with self._lock:
            self._parts = deque([*parts, *list(self._parts)[1:]])

    def acknowledge(self, stored: int) -> None:
        with self._lock:
            while self._sizes and self.stored < stored:
                self.stored += 1
                if self._parts:
                    self._parts.popleft()
                if not self._parts:
                    self._start += self._sizes.popleft()
                    self.acknowledged += 1
            if not self._sizes:
                self._file.truncate(0)
                self._start = 0

    def _lines(self) -> Iterator[bytes]:
        self._file.seek(self._start)
        return (self._file.read(size) for size in self._sizes)
