"""Events that rlweb has not yet acknowledged, on the job's disk, so that memory stays flat."""

import threading
from collections import deque
from typing import BinaryIO

from trainer.report.events import Event


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._sizes: deque[int] = deque()
        self._start = 0
        self.acknowledged = 0

    def __len__(self) -> int:
        return len(self._sizes)

    def append(self, event: Event) -> int:
        """Returns its number."""
        line = event.model_dump_json().encode() + b"\n"
        with self._lock:
            self._file.seek(0, 2)
            self._file.write(line)
            self._sizes.append(len(line))
            return self.acknowledged + len(self._sizes)

    def pending(self, max_bytes: int) -> tuple[int, list[bytes]]:
        """The number of the oldest waiting event, and those that fit: one at least."""
        with self._lock:
            self._file.seek(self._start)
            lines: list[bytes] = []
            for size in self._sizes:
                max_bytes -= size
                if lines and max_bytes < 0:
                    break
                lines.append(self._file.read(size))
            return self.acknowledged + 1, lines

    def acknowledge(self, stored: int) -> None:
        with self._lock:
            while self._sizes and self.acknowledged < stored:
                self._start += self._sizes.popleft()
                self.acknowledged += 1
            if not self._sizes:
                self._file.truncate(0)
                self._start = 0
