"""Keeps many waiting files in one, since a process may have only so many open."""

import os
import shutil
import tempfile
import threading
from typing import IO


class Spool:
    """Its file has no name, so it does not outlive the process. It is dropped once all are sent."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._waiting = 0

    def take(self, content: IO[bytes]) -> "Spooled":
        """Copies an open file in, and closes it."""
        with self._lock, content:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115  (see `release`)
            start = self._file.seek(0, os.SEEK_END)
            content.seek(0)
            shutil.copyfileobj(content, self._file)
            self._waiting += 1
            return Spooled(self, start, self._file.tell())

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            assert self._file
            self._file.seek(start)
            return self._file.read(size)

    def release(self) -> None:
        with self._lock:
            self._waiting -= 1
            if self._file and not self._waiting:
                self._file.close()
                self._file = None


class Spooled:
    """One file in a spool, with the methods that an `Upload` calls."""

    def __init__(self, spool: Spool, start: int, end: int) -> None:
        self._spool, self._start, self._end = spool, start, end
        self._position = start

    def seek(self, offset: int) -> None:
        self._position = self._start + offset

    def read(self, size: int) -> bytes:
        return self._spool.read(self._position, min(size, self._end - self._position))

    def close(self) -> None:
        self._spool.release()
