"""Makes an iteration of IMPALA or APPO last until something has been sampled.

Their training step only collects what the env runners have finished. RLlib ends an iteration
when its time is up, so the first ones, and many with a slow environment, would be empty.
"""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm


class StillSampling(Exception):
    """The iteration has had no sample yet. It is not counted, and can be begun again."""


class SampleWaiter:
    """Takes the place of an Algorithm's `training_step`."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self._step = algorithm, algorithm.training_step
        self.begin_iteration(math.inf)

    def begin_iteration(self, patience: float) -> None:
        """Makes the step raise StillSampling after `patience` seconds without a sample."""
        self._deadline = time.monotonic() + patience
        self._is_waiting = True

    def __call__(self) -> None:
        runners = self._algorithm.env_runner_group
        sampled, healthy = self._sampled(), runners.num_healthy_remote_workers()
        self._step()
        while self._is_waiting:
            # A crash ends the wait too: the driver learns of one only from an iteration's result.
            if self._sampled() > sampled or runners.num_healthy_remote_workers() < healthy:
                self._is_waiting = False
            elif time.monotonic() > self._deadline:
                raise StillSampling
            else:
                self._step()

    def _sampled(self) -> float:
        key = ("env_runners", "num_env_steps_sampled_lifetime")
        return self._algorithm.metrics.peek(key, default=0)
