"""A subclass of any IMPALA or APPO Learner, with a queue that keeps an account."""

import threading
from contextlib import nullcontext
from functools import partial
from queue import Queue
from typing import Any

from trainer import ray_internals
from trainer.queueing.queues import STEPS, DropOldest, Metered


def with_queue(learner_class: Any, size: int | None) -> Any:
    """Oldest first, drop oldest, at that size. With None, the queue is RLlib's own."""
    members = {"queue_size": size, "__module__": __name__, ray_internals.LEARNER_QUEUE: _QUEUE}
    return type(learner_class)(learner_class.__name__, (Queued, learner_class), members)


class _NeverWaits(threading.Event):
    """RLlib waits for an update after each put, so that its queue would never fill."""

    def wait(self, timeout: float | None = None) -> bool:
        return True


# APPO's `build` assigns a queue of its own, which this ignores.
_QUEUE = property(lambda learner: learner.queue, lambda *_: None)


class Queued:
    queue_size: int | None
    config: Any

    def build(self) -> None:
        self.queue = DropOldest(self.queue_size) if self.queue_size else _rllibs(self.config)
        self._updating = threading.RLock()
        self._failure: Exception | None = None
        super().build()  # type: ignore[misc]
        ray_internals.wrap_thread_updates(self, lambda update: partial(_guarded, update))
        if self.queue_size:
            ray_internals.set_update_event(self, _NeverWaits())

    def update(self, training_data: Any, *, timesteps: dict[str, Any], **options: Any) -> Any:
        # Counted here, since the connectors add a step to each episode.
        training_data.solve_refs()
        parts = training_data.episodes or training_data.batches or [training_data.batch]
        counted = timesteps | {STEPS: sum(each.env_steps() for each in parts if each is not None)}
        result = super().update(training_data, timesteps=counted, **options)  # type: ignore[misc]
        if self._failure:
            raise self._failure
        return result

    def save_to_path(self, *arguments: Any, **options: Any) -> Any:
        """Between two updates. Among several learners, that wait might never end."""
        with self._updating if self.config.num_learners < 2 else nullcontext():
            return super().save_to_path(*arguments, **options)  # type: ignore[misc]


def _guarded(update: Any, *, self: Queued, **options: Any) -> None:
    """An error would end RLlib's thread, and the run would go on with nothing learning."""
    try:
        with self._updating:
            update(self=self, **options)
    except Exception as error:
        self._failure = self._failure or error


def _rllibs(config: Any) -> Metered:
    from ray.rllib.algorithms.appo.utils import CircularBuffer

    if getattr(config, "use_circular_buffer", False):
        size = config.circular_buffer_num_batches
        buffer = CircularBuffer(size, config.circular_buffer_iterations_per_batch)
        return Metered(buffer, size, evicts=True)
    size = getattr(config, "simple_queue_size", config.learner_queue_size)
    return Metered(Queue(size), size, evicts=False)
