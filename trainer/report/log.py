"""A job's log as events. A flood of it neither fills the job's disk nor delays its results."""

import threading
import time
from collections import deque

from trainer.report.events import Log
from trainer.report.shipper import Shipper

HEAD_CHARACTERS = 5_000_000
"""This much of a log's beginning is sent, and kept, whole."""
HELD_CHARACTERS = 500_000
"""After that, the latest this many wait here for their turn, which comes every second."""
_EVERY_S = 1.0
_PIECE = 100_000


class LogSender:
    def __init__(self, shipper: Shipper) -> None:
        self._shipper = shipper
        self._lock = threading.RLock()
        self._held: deque[str] = deque()
        self._held_size = self._left_out = self._sent_size = self._last_event = 0
        threading.Thread(target=self._flush_in_turn, name="log", daemon=True).start()

    def write(self, text: str) -> None:
        with self._lock:
            for start in range(0, len(text), _PIECE):
                piece = text[start : start + _PIECE]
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
            for start in range(0, len(text), _PIECE):
                self._send(text[start : start + _PIECE])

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

    def _flush_in_turn(self) -> None:
        while True:
            time.sleep(_EVERY_S)
            if self._shipper.has_stored(self._last_event):
                self.flush()
