"""Starts a part again when it exits or hangs, however often that happens."""

import time
from collections.abc import Callable

from django.db import DatabaseError, InterfaceError, connection

from rlweb.stack.processes import ChildProcess

CHECK_EVERY_S = 10
MAX_UNREADY = 18
"""How many checks in a row may fail. They are counted, not timed, so that a laptop may sleep."""
SETTLED_AFTER_S = 30
MAX_DELAY_S = 10
"""Each start waits a second longer than the last, up to this, until the part has settled."""


class Watchdog:
    def __init__(self, part: ChildProcess, say: Callable[[str], None]) -> None:
        self._part = part
        self._say = say
        self._started_at = self._checked_at = time.monotonic()
        self._start_at: float | None = None
        self._quick_exits = self._unready = 0

    def restart_if_needed(self) -> None:
        """Restarts the part if it has exited or hangs.

        Call this every second or so: it never sleeps.
        """
        if self._start_at is None:
            if self._part.has_exited:
                self._end("has exited")
            elif self._part.may_hang and self._hangs():
                self._end("does not answer")
        if self._start_at is not None and time.monotonic() >= self._start_at:
            self._start()

    def _hangs(self) -> bool:
        if time.monotonic() - self._checked_at >= CHECK_EVERY_S:
            try:
                self._unready = 0 if self._part.is_ready() else self._unready + 1
            except (DatabaseError, InterfaceError):  # No restart of the part would mend that.
                connection.close()
            self._checked_at = time.monotonic()
        return self._unready >= MAX_UNREADY

    def _end(self, fault: str) -> None:
        part = self._part
        self._say(f"{part.name} {fault}, and is being started again. See {part.log}")
        if time.monotonic() - self._started_at > SETTLED_AFTER_S:
            self._quick_exits = 0
        part.end()
        self._start_at = time.monotonic() + min(self._quick_exits, MAX_DELAY_S)
        self._quick_exits += 1

    def _start(self) -> None:
        try:
            self._part.start()
        except OSError as error:  # Such as a full disk, or no memory to fork in.
            self._say(f"{self._part.name} cannot be started yet: {error}")
            self._start_at = time.monotonic() + MAX_DELAY_S
        else:
            self._started_at = self._checked_at = time.monotonic()
            self._start_at = None
            self._unready = 0
