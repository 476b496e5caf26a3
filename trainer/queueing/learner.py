"""A subclass of any IMPALA or APPO Learner, with a queue that counts its batches."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from queue import Queue
from typing import TYPE_CHECKING, Any

from trainer import ray_internals
from trainer.queueing.queues import STEPS, DropOldest, Metered

if TYPE_CHECKING:
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
    from ray.rllib.core.learner.learner import Learner
    from ray.rllib.core.learner.training_data import TrainingData


def with_queue(learner_class: type[Learner], size: int | None) -> type[Learner]:
    """Returns a subclass of the Learner whose queue holds `size` batches and drops the oldest.

    With a `size` of None, the queue is RLlib's own, and its batches are only counted.
    """
    members = {"queue_size": size, "__module__": __name__, ray_internals.LEARNER_QUEUE: _QUEUE}
    metaclass: type = type(learner_class)
    return metaclass(learner_class.__name__, (Queued, learner_class), members)


class _NeverWaits(threading.Event):
    """Replaces the event that RLlib waits on after each put, which would keep the queue empty."""

    def wait(self, timeout: float | None = None) -> bool:
        return True


# APPO's `build` assigns a queue of its own, which this ignores.
_QUEUE = property(lambda learner: learner.queue, lambda *_: None)


class Queued:
    """The mixin that gives a Learner its queue, and raises the errors of its learner thread."""

    queue_size: int | None
    config: AlgorithmConfig

    def build(self) -> None:
        self.queue = DropOldest(self.queue_size) if self.queue_size else _rllibs(self.config)
        self._updating = threading.RLock()
        self._failure: Exception | None = None
        super().build()  # type: ignore[misc]
        ray_internals.wrap_thread_updates(self, lambda update: partial(_guarded, update))
        if self.queue_size:
            ray_internals.set_update_event(self, _NeverWaits())

    def update(
        self, training_data: TrainingData, *, timesteps: dict[str, Any], **kwargs: object
    ) -> Any:
        # Counted here, since the connectors add a step to each episode.
        training_data.solve_refs()
        parts = training_data.episodes or training_data.batches or [training_data.batch]
        counted = timesteps | {STEPS: sum(part.env_steps() for part in parts if part is not None)}
        result = super().update(training_data, timesteps=counted, **kwargs)  # type: ignore[misc]
        if self._failure:
            raise self._failure
        return result

    def between_updates(self) -> AbstractContextManager[object]:
        """Holds back the learner thread, unless there are several learners: that might deadlock."""
        return self._updating if self.config.num_learners < 2 else nullcontext()

    def save_to_path(self, *args: object, **kwargs: object) -> str:
        with self.between_updates():
            return super().save_to_path(*args, **kwargs)  # type: ignore[misc]


def _guarded(update: Callable[..., object], *, self: Queued, **kwargs: object) -> None:
    """Runs one update in the learner thread, and keeps its error for `Queued.update` to raise.

    Otherwise the error would end RLlib's thread, and the run would go on with nothing learning.
    """
    try:
        with self._updating:
            update(self=self, **kwargs)
    except Exception as error:
        self._failure = self._failure or error


def _rllibs(config: AlgorithmConfig) -> Metered:
    """Returns the queue that RLlib would build for this config, with a meter on it."""
    from ray.rllib.algorithms.appo.utils import CircularBuffer

    if getattr(config, "use_circular_buffer", False):
        size = config.circular_buffer_num_batches
        buffer = CircularBuffer(size, config.circular_buffer_iterations_per_batch)
        return Metered(buffer, size, evicts=True)
    size = getattr(config, "simple_queue_size", config.learner_queue_size)
    return Metered(Queue(size), size, evicts=False)
