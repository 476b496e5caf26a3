"""Encodes and ships media from a thread, so that training goes on meanwhile."""

import hashlib
import re
import secrets
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from trainer.media.logged import Content, Encoded, Logged, Pixels, Refusal, Unstorable
from trainer.report.events import (
    Histogram,
    HistogramsLogged,
    LoggedHistogram,
    MediaRefused,
    MediaSaved,
    PackedItem,
    SentFile,
)
from trainer.report.files import FilePart, Outgoing

BACKLOG_BYTES = 256 * 2**20
"""Once this much waits to be encoded, training waits too. Nothing is dropped."""
_GATHER_S = 1.0
"""Items gather this long to share a file, since each upload costs two requests."""
_PACK_BYTES = 4 * 2**20
_PACK_ITEMS = 100
_MOST_REFUSALS = 100

Place = dict[str, Any]
"""An item's name, iteration and env steps."""


class MediaSender:
    """Its thread runs only while something waits, so a run that logs no media has none."""

    def __init__(
        self,
        send: Callable[[Iterable[Outgoing]], object],
        is_full: Callable[[], bool] = lambda: False,
    ) -> None:
        """`is_full` says whether the server takes no more of this run's images, videos and text."""
        self._send, self._is_full = send, is_full
        self._changed = threading.Condition()
        self._waiting: deque[tuple[Place, Content]] = deque()
        self._backlog = 0
        self._is_hurried = False
        self._thread: threading.Thread | None = None
        self._refused: set[tuple[str, str]] = set()

    def add(self, logged: Logged) -> None:
        for name, content in logged.items:
            if isinstance(content, Pixels | Encoded) and self._is_full():
                continue
            if isinstance(content, Pixels):  # The user's code may draw into the array again.
                content = Pixels(content.array.copy(order="K"))
            storable = name.encode(errors="replace").decode()[:500] or "unnamed"
            place = {"name": storable, "iteration": logged.iteration, "env_steps": logged.env_steps}
            with self._changed:
                self._changed.wait_for(lambda: self._backlog < BACKLOG_BYTES)
                if self._thread is None:
                    thread = threading.Thread(target=self._work, name="media", daemon=True)
                    thread.start()  # If it cannot start, `flush` must not wait for it.
                    self._thread = thread
                self._waiting.append((place, content))
                self._backlog += _size_of(content)
                self._changed.notify_all()

    def flush(self) -> None:
        """Waits until all is handed on. A checkpoint must not get ahead of its media."""
        if threading.current_thread() is self._thread:  # The collector has ended a script's run.
            return
        with self._changed:
            self._is_hurried = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._thread is None)
            self._is_hurried = False

    def _work(self) -> None:
        while True:
            try:
                self._send(list(self._gather().outgoing()))
            except Exception as error:  # A full disk, for one. Those who wait must not hang.
                print(f"rlweb could not keep some of the logged media. {error!r}", file=sys.stderr)
            with self._changed:
                if not self._waiting:
                    self._thread = None
                    self._changed.notify_all()
                    return

    def _gather(self) -> "_Pack":
        pack, deadline = _Pack(), time.monotonic() + _GATHER_S
        while True:
            with self._changed:
                patience = deadline - time.monotonic()
                self._changed.wait_for(lambda: self._waiting or self._is_hurried, patience)
                if not self._waiting:
                    return pack
                place, content = self._waiting.popleft()
                self._backlog -= _size_of(content)
                self._changed.notify_all()
            ready = _encoded(content) if isinstance(content, Pixels) else content
            if not isinstance(ready, Refusal) or self._is_news(place["name"], ready):
                pack.add(place, ready)
            if pack.is_full or time.monotonic() > deadline:
                return pack

    def _is_news(self, name: str, refusal: Refusal) -> bool:
        """A reason is given once for each name, though the figures in it may change."""
        key = name, re.sub(r"\d", "", refusal.reason)
        if key in self._refused or len(self._refused) >= _MOST_REFUSALS:
            return False
        self._refused.add(key)
        return True


class _Pack:
    """Items that are sent together. Their bytes lie one after another in one file."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._items: list[PackedItem] = []
        self._histograms: list[LoggedHistogram] = []
        self._refusals: list[MediaRefused] = []

    @property
    def is_full(self) -> bool:
        count = len(self._items) + len(self._histograms)
        return count >= _PACK_ITEMS or len(self._data) >= _PACK_BYTES

    def add(self, place: Place, content: Histogram | Encoded | Refusal) -> None:
        if isinstance(content, Histogram):
            self._histograms.append(LoggedHistogram(**place, histogram=content))
        elif isinstance(content, Refusal):
            reason = content.reason.encode(errors="replace").decode()
            self._refusals.append(MediaRefused(**place, reason=reason))
        else:
            size = len(content.data)
            self._items.append(PackedItem(**place, content_type=content.content_type, size=size))
            self._data += content.data

    def outgoing(self) -> Iterator[Outgoing]:
        yield from self._refusals
        if self._histograms:
            yield HistogramsLogged(histograms=self._histograms)
        if self._items:
            name, digest = f"media-{secrets.token_hex(8)}.bin", hashlib.sha256(self._data)
            sent = SentFile(name=name, size=len(self._data), sha256=digest.hexdigest())
            yield from (FilePart(bytes(self._data)), sent, MediaSaved(file=sent, items=self._items))


def _encoded(pixels: Pixels) -> Encoded | Refusal:
    from trainer.media import encoding  # A job's driver loads NumPy only if it has to.

    try:
        return encoding.encode(pixels)
    except Unstorable as error:
        return Refusal(str(error))
    except Exception as error:  # Each codec has errors of its own.
        return Refusal(f"It could not be encoded. {type(error).__name__}: {error}"[:500])


def _size_of(content: Content) -> int:
    if isinstance(content, Pixels):
        return content.array.nbytes
    return len(content.data) if isinstance(content, Encoded) else 0
