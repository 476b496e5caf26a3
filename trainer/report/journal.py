"""Keeps events on the job's disk until rlweb has stored them, so that memory stays flat."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from trainer.report.events import Event


class Journal:
    """A queue of events, each of which is a line of JSON in a file.

    An event that is too large is split into parts, and rlweb counts each part as an event. So the
    job's numbers (`append`, `acknowledged`) can be lower than rlweb's (`stored`).
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._line_sizes: deque[int] = deque()
        self._oldest_offset = 0
        self._parts: deque[bytes] = deque()
        """Holds what is left to send of the oldest event, if that was split."""
        self.acknowledged = 0
        self.stored = 0

    def __len__(self) -> int:
        return len(self._line_sizes)

    def last_number(self) -> int:
        """Returns the number of the latest event that was appended."""
        with self._lock:
            return self.acknowledged + len(self._line_sizes)

    def append(self, event: Event) -> int:
        """Adds an event, and returns its number."""
        line = event.model_dump_json().encode() + b"\n"
        with self._lock:
            self._file.seek(0, os.SEEK_END)
            self._file.write(line)
            self._line_sizes.append(len(line))
            return self.acknowledged + len(self._line_sizes)

    def pending(self, max_bytes: int) -> list[bytes]:
        """Returns the oldest events that fit in `max_bytes`, or the first alone if it is larger."""
        with self._lock:
            lines: list[bytes] = []
            for line in self._parts or self._lines():
                max_bytes -= len(line)
                if lines and max_bytes < 0:
                    break
                lines.append(line)
            return lines

    def replace_oldest(self, parts: list[bytes]) -> None:
        """Replaces the first line that `pending` returns with the parts that it was split into."""
        with self._lock:
            self._parts = deque([*parts, *list(self._parts)[1:]])

    def acknowledge(self, stored: int) -> None:
        """Drops the events that rlweb has, given the count in its receipt."""
        with self._lock:
            while self._line_sizes and self.stored < stored:
                self.stored += 1
                if self._parts:
                    self._parts.popleft()
                if not self._parts:
                    self._oldest_offset += self._line_sizes.popleft()
                    self.acknowledged += 1
            if not self._line_sizes:
                self._file.truncate(0)
                self._oldest_offset = 0

    def _lines(self) -> Iterator[bytes]:
        self._file.seek(self._oldest_offset)
        return (self._file.read(size) for size in self._line_sizes)
