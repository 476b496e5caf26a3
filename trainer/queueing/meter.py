"""Counts what passes through a queue of batches."""

import threading
import time
from collections import Counter, defaultdict
from typing import NamedTuple

_OUTCOMES = ("queued", "dropped", "trained")
COUNTS = tuple(
    f"{unit}_{outcome}" for unit in ("batches", "steps") for outcome in (*_OUTCOMES, "waiting")
)


class _WaitingBatch(NamedTuple):
    steps: int
    arrived_at: float


class Meter:
    """Counts a queue's batches and steps. A batch that a learner has taken counts as trained."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.newest = 0
        self._lock = threading.Lock()
        self._waiting: dict[int, _WaitingBatch] = {}
        self._counts: Counter[str] = Counter()
        self._samples: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0])
        """The sum and the count of each mean's values."""
        self._read_at = time.monotonic()
        self._idle_since: float | None = None
        self._idle = 0.0

    def arrive(self, steps: int) -> int:
        """Counts a new batch, and returns its number. The first is 1."""
        with self._lock:
            self.newest += 1
            self._waiting[self.newest] = _WaitingBatch(steps, time.monotonic())
            self._count("queued", steps)
            self._sample("depth", min(len(self._waiting), self.capacity))
            return self.newest

    def drop(self, number: int) -> None:
        """Counts the batch as dropped, unless it has been taken already."""
        with self._lock:
            if batch := self._waiting.pop(number, None):
                self._count("dropped", batch.steps)

    def want(self) -> None:
        """Counts the learner as idle from now until it takes a batch."""
        with self._lock:
            self._idle_since = self._idle_since or time.monotonic()

    def take(self, number: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._idle += now - (self._idle_since or now)
            self._idle_since = None
            if batch := self._waiting.pop(number, None):
                self._count("trained", batch.steps)
                self._sample("batch_age_s", now - batch.arrived_at)

    def note_lag(self, updates: int) -> None:
        with self._lock:
            self._sample("policy_lag", updates)

    def read(self) -> dict[str, float]:
        """Returns the counts since the start, and the means since the last reading."""
        with self._lock:
            now = time.monotonic()
            metrics: dict[str, float] = {name: self._counts[name] for name in COUNTS}
            metrics["batches_waiting"] = len(self._waiting)
            metrics["steps_waiting"] = sum(batch.steps for batch in self._waiting.values())
            metrics |= {name: total / count for name, (total, count) in self._samples.items()}
            idle = self._idle + now - (self._idle_since or now)
            metrics["learner_idle_share"] = min(idle / max(now - self._read_at, 1e-9), 1)
            self._samples.clear()
            self._read_at, self._idle = now, 0.0
            if self._idle_since:
                self._idle_since = now
            return metrics | {"capacity": self.capacity}

    def _count(self, outcome: str, steps: int) -> None:
        self._counts.update({f"batches_{outcome}": 1, f"steps_{outcome}": steps})

    def _sample(self, name: str, value: float) -> None:
        self._samples[name][0] += value
        self._samples[name][1] += 1
