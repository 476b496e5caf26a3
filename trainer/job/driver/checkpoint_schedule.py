"""Decides when a training job saves a checkpoint, and when its replay buffer goes with one."""

import math
import time

from ray.actor import ActorHandle
from ray.exceptions import RayTaskError

from trainer.algorithms import ALGORITHMS
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.job.driver.actor_calls import relay
from trainer.media.sending import MediaSender
from trainer.report.shipper import Shipper
from trainer.spec.model import Spec

_BUFFER_TIME_SHARE = 0.05
"""The most of a job's time that goes to saving its replay buffer, the last save aside."""


class CheckpointSchedule:
    """Saves a checkpoint before its buffer, so the weights are safe if the job ends in between."""

    def __init__(
        self, actor: ActorHandle, spec: Spec, shipper: Shipper, media: MediaSender
    ) -> None:
        self._actor, self._shipper, self._policy = actor, shipper, spec.checkpoints
        self._media = media
        self._has_buffer = ALGORITHMS[spec.algorithm].off_policy
        self._saved_at = time.monotonic()
        self._buffer_due_at = -math.inf
        self._last_event = 0
        self._has_unsaved_weights = self._has_unsaved_buffer = self._is_due = False

    @property
    def is_requested(self) -> bool:
        """Whether a user has asked for a checkpoint, and the last one has been stored."""
        shipper = self._shipper
        return shipper.has_stored(self._last_event) and "checkpoint" in shipper.commands

    def after_iteration(self, iteration: int) -> None:
        self._has_unsaved_weights, self._has_unsaved_buffer = True, self._has_buffer
        self._is_due |= self._policy.is_due(iteration, time.monotonic() - self._saved_at)
        # While the server is away, more checkpoints would only fill this node's disk.
        if not self._shipper.has_stored(self._last_event):
            return
        if self._is_due or "checkpoint" in self._shipper.commands:
            try:
                self._save_checkpoint()
            except OSError as error:
                self._saved_at, self._is_due = time.monotonic(), False
                print(f"No checkpoint could be written on this node. Training goes on. {error!r}")
                return
            if self._has_unsaved_buffer and time.monotonic() >= self._buffer_due_at:
                self._save_buffer()

    def finish(self) -> None:
        """Saves whatever has changed since it was last saved."""
        if self._has_unsaved_weights:
            self._save_checkpoint()
        if self._has_unsaved_buffer:
            self._save_buffer()

    def _save_checkpoint(self) -> None:
        self._media.flush()
        self._last_event = relay(
            self._actor, AlgorithmActor.save, self._shipper, was_asked_for=self.is_requested
        )
        self._saved_at, self._has_unsaved_weights, self._is_due = time.monotonic(), False, False

    def _save_buffer(self) -> None:
        began = time.monotonic()
        try:
            self._last_event = relay(self._actor, AlgorithmActor.save_buffer, self._shipper)
        except (OSError, RayTaskError) as error:  # A full disk, or an info that does not pickle.
            print(f"The replay buffer could not be saved. {getattr(error, 'cause', error)!r}")
        self._has_unsaved_buffer = False
        self._buffer_due_at = began + (time.monotonic() - began) / _BUFFER_TIME_SHARE
