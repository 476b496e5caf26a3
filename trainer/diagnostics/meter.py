"""Sits in a Learner, and measures one of its updates each time that it is asked to."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from trainer.diagnostics import names, samples
from trainer.diagnostics.update import MeasuredUpdate
from trainer.ray_internals import learners
from trainer.ray_internals.learners import Batches

MOST_MODULES = 32
"""Of more modules than this, the first by name are measured."""
_MOST_GATHERED = 16
_ATTRIBUTE = "rlweb_meter"
_log = logging.getLogger(__name__)


class Reading(NamedTuple):
    metrics: dict[str, float]
    seconds: float
    """How long the measuring took."""


def ask(learner: Learner) -> bool:
    """Has the learner measure its next update. Returns False if it cannot be measured."""
    if not isinstance(learner, TorchLearner) or learners.is_compiled(learner):
        return False
    if _ATTRIBUTE not in vars(learner):
        setattr(learner, _ATTRIBUTE, Meter(learner))
        learners.watch(learner, getattr(learner, _ATTRIBUTE))
    getattr(learner, _ATTRIBUTE).reading = None
    return True


def read(learner: Learner) -> Reading | None:
    """Returns the measurement that was last asked for, or None if no update has come yet."""
    meter: Meter | None = getattr(learner, _ATTRIBUTE, None)
    if meter is None:  # It has taken the place of the learner that was asked.
        return Reading({}, 0.0)
    return meter.reading


class Meter:
    """Measures the next update whenever it has no `reading`."""

    def __init__(self, learner: Learner) -> None:
        self.reading: Reading | None = None
        self._learner = learner
        self._whole: Batches | None = None
        self._is_beginning = False
        self._gathered: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
        self._updates: dict[str, MeasuredUpdate] | None = None
        self._failed: set[tuple[str, str]] = set()
        self._seconds = 0.0

    def on_batch(self, batches: Batches) -> None:
        self._whole = batches

    def on_begin(self) -> None:
        self._is_beginning = self.reading is None

    def on_minibatch(self, batches: Batches) -> None:
        if not self._is_beginning:
            return
        self._is_beginning = False
        with self._timed():
            for module, batch in (self._whole or batches).items():
                self._gathered[module].append(batch)
            gathered = self._gathered.values()
            # A module may get no further batch, if it is seldom played or has been frozen.
            if max(map(len, gathered)) >= _MOST_GATHERED or all(map(_is_enough, gathered)):
                self._updates = {}
                for module in sorted(self._whole or batches, key=str)[:MOST_MODULES]:
                    self._attempt(module, self._begin, module)
                self._gathered.clear()

    def _begin(self, module: str) -> None:
        assert self._updates is not None
        first, *others = gathered = self._gathered[module]
        batch = samples.joined(gathered) if others else first
        update = self._updates[module] = MeasuredUpdate(self._learner, module, batch)
        self._attempt(module, update.before)

    def on_gradients(self, gradients: Mapping[torch.Tensor, torch.Tensor | None]) -> None:
        if self._updates and not learners.scales_gradients(self._learner):
            with self._timed():
                for module, update in self._updates.items():
                    self._attempt(module, update.see_gradients, gradients)

    def on_end(self) -> None:
        updates, self._updates, self._whole = self._updates, None, None
        if updates is None:
            return
        metrics: dict[str, float] = {}
        with self._timed():
            for module, update in updates.items():
                self._attempt(module, update.measure_step)
                self._attempt(module, update.after)
                metrics |= {names.of_module(module, n): x for n, x in update.figures.items()}
        self.reading, self._seconds = Reading(metrics, self._seconds), 0.0

    def on_error(self, error: Exception) -> None:
        self._gathered.clear()
        self._warn_once("this Learner", "", error)

    def _attempt(self, module: str, step: Callable[..., None], *arguments: Any) -> None:
        """Takes a step of the measuring. Whatever a user's module makes of it, training goes on."""
        try:
            step(*arguments)
        except Exception as error:
            self._warn_once(module, step.__name__, error)

    def _warn_once(self, subject: str, step: str, error: Exception) -> None:
        if (subject, step) not in self._failed:
            self._failed.add((subject, step))
            _log.warning("rlweb cannot measure all of %s, which trains on. %r", subject, error)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds += time.perf_counter() - began


def _is_enough(gathered: list[Mapping[str, Any]]) -> bool:
    """A replay buffer's batches are small, so those of several updates make one sample."""
    first = gathered[0]
    if "n_step" not in first or Columns.SEQ_LENS in first:
        return True
    return sum(map(samples.length_of, gathered)) >= samples.wanted_rows(first)
