"""Queues with the methods that RLlib's learner thread calls.

An item is a batch with its `timesteps`. Anything else is RLlib's signal to stop, and is neither
counted nor dropped.
"""

import threading
from collections import deque
from typing import Any, Protocol

from trainer.queueing.meter import Meter

STEPS, NUMBER, BEHIND = "batch_env_steps", "batch_number", "batches_behind"
"""Keys that a Learner's hooks find in `timesteps`. The last counts the batches that came later."""


class _Queue(Protocol):
    """What `queue.Queue` and APPO's `CircularBuffer` have in common."""

    def put(self, item: object, block: bool, /) -> None: ...

    def get(self) -> object: ...


class Metered:
    """Counts the batches that pass through RLlib's own queue.

    `evicts` is for APPO's circular buffer, which keeps only the latest `capacity` batches.
    """

    def __init__(self, queue: _Queue, capacity: int, *, evicts: bool) -> None:
        self.meter = Meter(capacity)
        self._queue, self._evicts = queue, evicts
        self._putting = threading.Lock()  # With a GPU, several threads put.

    def put(self, item: object, block: bool = True) -> None:
        if not isinstance(item, tuple):
            self._queue.put(item, block)
            return
        batch, timesteps = item
        with self._putting:
            number = self.meter.arrive(timesteps[STEPS])
            self._queue.put((batch, timesteps | {NUMBER: number}), block)
            if self._evicts:
                self.meter.drop(number - self.meter.capacity)

    def put_nowait(self, item: object) -> None:
        self.put(item, block=False)

    def get(self) -> object:
        self.meter.want()
        item = self._queue.get()
        if isinstance(item, tuple):
            _, timesteps = item
            self.meter.take(timesteps[NUMBER])
            timesteps[BEHIND] = self.meter.newest - timesteps[NUMBER]
        return item

    def task_done(self) -> None:
        """Does nothing: RLlib calls it, and never joins the queue."""


class DropOldest:
    """A first-in, first-out queue whose `put` never waits. When full, it drops the oldest."""

    def __init__(self, capacity: int) -> None:
        self.meter = Meter(capacity)
        self._items: deque[tuple[object, dict[str, int]]] = deque()
        self._stop_signal: object = None
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: object, block: bool = True) -> None:
        with self._changed:
            if isinstance(item, tuple):
                if len(self._items) == self.meter.capacity:
                    _, oldest_timesteps = self._items.popleft()
                    self.meter.drop(oldest_timesteps[NUMBER])
                batch, timesteps = item
                number = self.meter.arrive(timesteps[STEPS])
                self._items.append((batch, timesteps | {NUMBER: number}))
            else:
                self._stop_signal = item
            self._changed.notify()

    put_nowait = put

    def get(self) -> Any:
        self.meter.want()
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._stop_signal)
            if self._stop_signal:
                return self._stop_signal
            batch, timesteps = self._items.popleft()
            self.meter.take(timesteps[NUMBER])
            return batch, timesteps | {BEHIND: len(self._items)}

    def task_done(self) -> None:
        """Does nothing: RLlib calls it, and never joins the queue."""
