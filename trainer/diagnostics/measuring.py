"""Adds the learners' statistics, and the return of random play, to a run's results."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any

from trainer.fast.reporting import has_known_ray

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm
    from ray.rllib.utils.actor_manager import RemoteCallResults

COST = 0.01
"""The share of a run's training time that the measuring may take. It pauses to keep to that."""
FIRST_READINGS = 5
"""So many come without a pause, since many faults show at once."""
PATIENCE_S = 5
"""One of IMPALA's learners may wait for another, which gets no batch while the job waits too."""


class DiagnosticsOfRun:
    def __init__(self, *, is_wanted: bool) -> None:
        self.random_play: Mapping[str, float] = {}
        self._is_on = is_wanted and has_known_ray()
        self._is_awaited = False
        self._readings = 0
        self._began = self._pause = 0.0

    def begin_iteration(self, algorithm: Algorithm) -> None:
        """Asks the learners for a measurement if one is due. The fast path must be in place."""
        self._began = time.monotonic()
        if self._is_on and not self._is_awaited and self._pause <= 0:
            from trainer.diagnostics import meter

            has_learners = getattr(algorithm, "learner_group", None) is not None
            self._is_on = self._is_awaited = has_learners and all(_answers(algorithm, meter.ask))

    def metrics(self, algorithm: Algorithm) -> dict[str, float]:
        """Returns the metrics of the iteration that has just ended."""
        from trainer.diagnostics import meter

        self._pause -= time.monotonic() - self._began
        by_name = defaultdict(list)
        readings = _answers(algorithm, meter.read) if self._is_awaited else []
        if readings := [reading for reading in readings if reading]:
            self._is_awaited, self._readings = False, self._readings + 1
            if self._readings >= FIRST_READINGS:
                self._pause = max(reading.seconds for reading in readings) / COST
            for reading in readings:
                for name, value in reading.metrics.items():
                    by_name[name].append(value)
        return {**self.random_play, **{name: _of_all(name, x) for name, x in by_name.items()}}


def ask_learners(algorithm: Algorithm, question: Callable[[Any], Any]) -> RemoteCallResults:
    """Returns the results of those learners that answer in time."""
    timeout = PATIENCE_S if algorithm.config.num_learners > 1 else None
    return algorithm.learner_group.foreach_learner(question, timeout_seconds=timeout)


def _answers(algorithm: Algorithm, question: Callable[[Any], Any]) -> list[Any]:
    return [answer.get() for answer in ask_learners(algorithm, question) if answer.ok]


def _of_all(name: str, by_learner: list[float]) -> float:
    if name.endswith("_max"):
        return max(by_learner)
    return min(by_learner) if name.endswith("_min") else fmean(by_learner)
