"""Sends a job's log as events, so that a flood neither fills the disk nor delays results."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from trainer.report.events import Log
from trainer.report.shipper import Shipper

HEAD_CHARACTERS = 5_000_000
"""This much of a log's beginning is always sent and kept."""
HELD_CHARACTERS = 500_000
"""After the head, text is sent once a second, and only the latest this many characters of it."""
_FLUSH_EVERY_S = 1.0
_EVENT_CHARACTERS = 100_000


class LogSender:
    def __init__(self, shipper: Shipper) -> None:
        self._shipper = shipper
        self._lock = threading.RLock()
        self._held: deque[str] = deque()
        self._held_size = self._left_out = self._sent_size = self._last_event = 0
        threading.Thread(target=self._flush_periodically, name="log", daemon=True).start()

    def write(self, text: str) -> None:
        with self._lock:
            for piece in _pieces_of(text):
                if self._sent_size < HEAD_CHARACTERS:
                    self._send(piece)
                else:
                    self._hold(piece)

    def flush(self) -> None:
        with self._lock:
            if self._left_out:
                self._held.appendleft(f"[{self._left_out:,} characters are left out here.]\n")
            text = "".join(self._held)
            self._held.clear()
            self._held_size = self._left_out = 0
            for piece in _pieces_of(text):
                self._send(piece)

    def _send(self, piece: str) -> None:
        self._last_event = self._shipper.send(Log(text=piece))
        self._sent_size += len(piece)

    def _hold(self, piece: str) -> None:
        self._held.append(piece)
        self._held_size += len(piece)
        while self._held_size > HELD_CHARACTERS:
            dropped = len(self._held.popleft())
            self._held_size -= dropped
            self._left_out += dropped

    def _flush_periodically(self) -> None:
        while True:
            time.sleep(_FLUSH_EVERY_S)
            if self._shipper.has_stored(self._last_event):
                self.flush()


def _pieces_of(text: str) -> Iterator[str]:
    for start in range(0, len(text), _EVENT_CHARACTERS):
        yield text[start : start + _EVENT_CHARACTERS]
