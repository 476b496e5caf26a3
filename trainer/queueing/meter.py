"""Counts what passes through a queue of batches."""

import threading
import time
from collections import Counter, defaultdict
from typing import NamedTuple

FATES = ("queued", "dropped", "trained")
COUNTS = tuple(f"{unit}_{fate}" for unit in ("batches", "steps") for fate in (*FATES, "waiting"))


class Ticket(NamedTuple):
    steps: int
    since: float


class Meter:
    """Batches are numbered from 1. One that a learner has taken counts as trained."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.newest = 0
        self._lock = threading.Lock()
        self._waiting: dict[int, Ticket] = {}
        self._counts: Counter[str] = Counter()
        self._samples: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0])
        self._read_at = time.monotonic()
        self._idle_since: float | None = None
        self._idle = 0.0

    def arrive(self, steps: int) -> int:
        with self._lock:
            self.newest += 1
            self._waiting[self.newest] = Ticket(steps, time.monotonic())
            self._count("queued", steps)
            self._sample("depth", min(len(self._waiting), self.capacity))
            return self.newest

    def drop(self, number: int) -> None:
        """Nothing happens to one that has been taken."""
        with self._lock:
            if ticket := self._waiting.pop(number, None):
                self._count("dropped", ticket.steps)

    def want(self) -> None:
        """The learner is idle from now until it takes a batch."""
        with self._lock:
            self._idle_since = self._idle_since or time.monotonic()

    def take(self, number: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._idle += now - (self._idle_since or now)
            self._idle_since = None
            if ticket := self._waiting.pop(number, None):
                self._count("trained", ticket.steps)
                self._sample("batch_age_s", now - ticket.since)

    def note_lag(self, updates: int) -> None:
        with self._lock:
            self._sample("policy_lag", updates)

    def read(self) -> dict[str, float]:
        """The counts are since the start, and the means since the last reading."""
        with self._lock:
            now = time.monotonic()
            found: dict[str, float] = {name: self._counts[name] for name in COUNTS}
            found["batches_waiting"] = len(self._waiting)
            found["steps_waiting"] = sum(each.steps for each in self._waiting.values())
            found |= {name: total / count for name, (total, count) in self._samples.items()}
            idle = self._idle + now - (self._idle_since or now)
            found["learner_idle_share"] = min(idle / max(now - self._read_at, 1e-9), 1)
            self._samples.clear()
            self._read_at, self._idle, self._idle_since = now, 0.0, self._idle_since and now
            return found | {"capacity": self.capacity}

    def _count(self, fate: str, steps: int) -> None:
        self._counts.update({f"batches_{fate}": 1, f"steps_{fate}": steps})

    def _sample(self, name: str, value: float) -> None:
        self._samples[name][0] += value
        self._samples[name][1] += 1
