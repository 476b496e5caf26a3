"""Sends what the job prints to rlweb. Ray relays the actors' output through this process."""

import sys
import threading
import time
from typing import Any, TextIO

from trainer.job.driver.recent_lines import RecentLines
from trainer.ray_internals import messages
from trainer.report.log import LogSender
from trainer.report.shipper import Shipper

_MAX_LINE = 100_000
"""A longer line is sent unfinished, since a progress bar may never end its line."""
_QUIET_S = 0.25
_RELAY_PATIENCE_S = 10

_recent = RecentLines()


class Tee:
    """Writes to a stream, and copies each whole line to the job's log."""

    def __init__(self, stream: TextIO, log: LogSender) -> None:
        self._stream = stream
        self._log = log
        self._unfinished: dict[int, str] = {}
        """Each thread's unfinished line, since `print` writes a line and its end separately."""

    def write(self, text: str) -> int:
        thread = threading.get_ident()
        lines, newline, rest = (self._unfinished.pop(thread, "") + text).rpartition("\n")
        if newline:
            self._keep(lines)
        if len(rest) > _MAX_LINE:
            self._keep(rest)
        elif rest:
            self._unfinished[thread] = rest
        return self._stream.write(text)

    def end_lines(self) -> None:
        for thread in list(self._unfinished):
            self._keep(self._unfinished.pop(thread, ""))

    def _keep(self, lines: str) -> None:
        plain = messages.without_colours(lines).replace("\0", "")
        text = plain.encode(errors="replace").decode() + "\n"
        _recent.add(text)
        self._log.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Capture:
    """Replaces stdout and stderr, so that all that is printed goes to rlweb too."""

    def __init__(self, shipper: Shipper) -> None:
        self._log = LogSender(shipper)
        self._tees = Tee(sys.stdout, self._log), Tee(sys.stderr, self._log)
        sys.stdout, sys.stderr = self._tees

    def finish(self) -> None:
        """Waits for Ray to relay the actors' last lines, and sends all that was held back."""
        deadline, count = time.monotonic() + _RELAY_PATIENCE_S, None
        while count != _recent.count and time.monotonic() < deadline:
            count = _recent.count
            time.sleep(_QUIET_S)
        for tee in self._tees:
            tee.end_lines()
        self._log.flush()


def latest_lines() -> str:
    """Returns the lines in which to look for an actor's crash."""
    return _recent.text()
