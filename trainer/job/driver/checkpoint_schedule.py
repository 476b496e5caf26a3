"""Decides when a training job saves a checkpoint, and when its replay buffer goes with one."""

import math
import time
from typing import Any

from ray.exceptions import RayTaskError

from trainer.algorithms import ALGORITHMS
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.driver.actor_calls import relay
from trainer.report.shipper import Shipper
from trainer.spec.model import Spec

_BUFFER_TIME_SHARE = 0.05
"""The most of a job's time that goes to saving its replay buffer, the last save aside."""


class CheckpointSchedule:
    """The buffer follows its checkpoint, so the weights are safe even if the job ends first."""

    def __init__(self, main_process: Any, spec: Spec, shipper: Shipper) -> None:
        self._main_process, self._shipper, self._policy = main_process, shipper, spec.checkpoints
        self._has_buffer = ALGORITHMS[spec.algorithm].off_policy
        self._saved_at = time.monotonic()
        self._buffer_due_at = -math.inf
        self._last_event = 0
        self._is_behind = self._is_buffer_behind = self._is_due = False

    @property
    def is_asked(self) -> bool:
        shipper = self._shipper
        return shipper.has_stored(self._last_event) and "checkpoint" in shipper.commands

    def after(self, iteration: int) -> None:
        self._is_behind, self._is_buffer_behind = True, self._has_buffer
        self._is_due |= self._policy.is_due(iteration, time.monotonic() - self._saved_at)
        # While the server is away, more of them would only fill this node's disk.
        if not self._shipper.has_stored(self._last_event):
            return
        if self._is_due or "checkpoint" in self._shipper.commands:
            try:
                self._save_checkpoint()
            except OSError as error:
                self._saved_at, self._is_due = time.monotonic(), False
                print(f"No checkpoint could be written on this node. Training goes on. {error!r}")
                return
            if self._is_buffer_behind and time.monotonic() >= self._buffer_due_at:
                self._save_buffer()

    def finish(self) -> None:
        """Saves whatever has changed since it was last saved."""
        if self._is_behind:
            self._save_checkpoint()
        if self._is_buffer_behind:
            self._save_buffer()

    def _save_checkpoint(self) -> None:
        self._last_event = relay(
            self._main_process, AlgorithmActor.save, self._shipper, was_asked_for=self.is_asked
        )
        self._saved_at, self._is_behind, self._is_due = time.monotonic(), False, False

    def _save_buffer(self) -> None:
        began = time.monotonic()
        try:
            self._last_event = relay(self._main_process, AlgorithmActor.save_buffer, self._shipper)
        except (OSError, RayTaskError) as error:  # A full disk, or an info that does not pickle.
            print(f"The replay buffer could not be saved. {getattr(error, 'cause', error)!r}")
        self._is_buffer_behind = False
        self._buffer_due_at = began + (time.monotonic() - began) / _BUFFER_TIME_SHARE
