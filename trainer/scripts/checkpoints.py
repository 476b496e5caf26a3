"""Saves the checkpoints of an Algorithm that a script trains, in the form that any run's have."""

import logging
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ray.rllib.algorithms import Algorithm

from trainer.job.checkpoints import saving
from trainer.job.results import Progress
from trainer.report.events import CheckpointSaved
from trainer.report.files import Outgoing, parts_of
from trainer.report.shipper import Shipper
from trainer.spec.blocks.checkpoints import Checkpointing

_log = logging.getLogger(__name__)


class ScriptCheckpoints:
    def __init__(self, shipper: Shipper, policy: Checkpointing) -> None:
        self._shipper, self._policy = shipper, policy
        self._saved_at = time.monotonic()
        self._last_event = 0

    @property
    def has_room(self) -> bool:
        """While the server has not stored the last one, more would only fill this node's disk."""
        return self._shipper.has_stored(self._last_event)

    @property
    def _is_asked(self) -> bool:
        return self.has_room and "checkpoint" in self._shipper.commands

    def is_due(self, iteration: int) -> bool:
        by_policy = self._policy.is_due(iteration, time.monotonic() - self._saved_at)
        return self.has_room and (by_policy or self._is_asked)

    def save(self, algorithm: Algorithm, progress: Progress, iteration: int) -> None:
        """Does nothing on the old API stack, whose checkpoints rlweb cannot use."""
        if not algorithm.config.enable_rl_module_and_learner:
            return
        try:
            files = self._files(algorithm, progress, iteration)
            self._last_event = self._shipper.send_with_files(files)
        except Exception:  # Whatever it is, the script goes on.
            _log.exception("rlweb could not save a checkpoint of this Algorithm.")
        self._saved_at = time.monotonic()

    def _files(
        self, algorithm: Algorithm, progress: Progress, iteration: int
    ) -> Iterator[Outgoing]:
        with tempfile.TemporaryDirectory() as folder:
            archive = saving.write(algorithm, progress, Path(folder), {}, iteration)
            sent = yield from parts_of(archive)
        yield CheckpointSaved(file=sent, was_asked_for=self._is_asked)
