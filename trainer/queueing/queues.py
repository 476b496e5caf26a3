"""Queues with the methods that RLlib's learner thread calls.

An item is a batch with its `timesteps`. Anything else is RLlib's signal to stop, and is neither
counted nor dropped.
"""

import threading
from collections import deque
from typing import Any

from trainer.queueing.meter import Meter

STEPS, NUMBER, BEHIND = "batch_env_steps", "batch_number", "batches_behind"
"""Keys that a Learner's hooks find in `timesteps`. The last counts the batches that came later."""


class Metered:
    """RLlib's own queue. With `evicts`, it is APPO's buffer, which keeps the latest batches."""

    def __init__(self, queue: Any, capacity: int, *, evicts: bool) -> None:
        self.meter = Meter(capacity)
        self._queue, self._evicts = queue, evicts
        self._putting = threading.Lock()  # With a GPU, several threads put.

    def put(self, item: Any, block: bool = True) -> None:
        if not isinstance(item, tuple):
            self._queue.put(item, block)
            return
        batch, timesteps = item
        with self._putting:
            number = self.meter.arrive(timesteps[STEPS])
            self._queue.put((batch, timesteps | {NUMBER: number}), block)
            if self._evicts:
                self.meter.drop(number - self.meter.capacity)

    def put_nowait(self, item: Any) -> None:
        self.put(item, block=False)

    def get(self) -> Any:
        self.meter.want()
        item = self._queue.get()
        if isinstance(item, tuple):
            self.meter.take(item[1][NUMBER])
            item[1][BEHIND] = self.meter.newest - item[1][NUMBER]
        return item

    def task_done(self) -> None:
        """Nothing waits for this."""


class DropOldest:
    """The oldest is taken first. A put never waits: when the queue is full, the oldest goes."""

    def __init__(self, capacity: int) -> None:
        self.meter = Meter(capacity)
        self._items: deque[tuple[Any, dict[str, Any]]] = deque()
        self._signal: Any = None
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Any, block: bool = True) -> None:
        with self._changed:
            if isinstance(item, tuple):
                if len(self._items) == self.meter.capacity:
                    self.meter.drop(self._items.popleft()[1][NUMBER])
                batch, timesteps = item
                number = self.meter.arrive(timesteps[STEPS])
                self._items.append((batch, timesteps | {NUMBER: number}))
            else:
                self._signal = item
            self._changed.notify()

    put_nowait = put

    def get(self) -> Any:
        self.meter.want()
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._signal)
            if self._signal:
                return self._signal
            batch, timesteps = self._items.popleft()
            self.meter.take(timesteps[NUMBER])
            return batch, timesteps | {BEHIND: len(self._items)}

    def task_done(self) -> None:
        """Nothing waits for this."""
