"""The `pipeline/` metrics: what became of the sampled steps on their way to the learner."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from trainer.diagnostics.measuring import ask_learners
from trainer.queueing.meter import COUNTS

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm

    from trainer.queueing.learner import Queued

_LAG = "diff_num_grad_updates_vs_sampler_policy"
_TOTALS = (*COUNTS, "steps_sampled", "steps_discarded")


class Pipeline:
    """Adds this job's counts of batches and steps to those of the run's earlier jobs."""

    def __init__(self, earlier: Mapping[str, float], env_steps: int) -> None:
        """What was waiting when the earlier job ended has been lost, and counts as dropped."""
        self.totals = {name: earlier.get(name, 0) for name in _TOTALS}
        self._earlier = Counter(self.totals)
        for unit in ("batches", "steps"):
            self._earlier[f"{unit}_dropped"] += self._earlier.pop(f"{unit}_waiting")
        self._first_env_step = env_steps
        self._lost_by_aggregators = 0
        self._readings: dict[int | None, dict[str, float]] = {}
        """Each learner's latest. One that is busy may miss an iteration's."""

    def of_learners(self, algorithm: Algorithm, result: Mapping[str, Any]) -> dict[str, float]:
        """Returns this job's metrics, from the learners' queues and RLlib's result."""
        for answer in ask_learners(algorithm, _read_meter):
            self._readings[answer.actor_id] = answer.get()
        metrics = _combine(list(self._readings.values()))
        # Despite its name, this count is of one iteration.
        lost = result.get("aggregator_actors", {}).get("num_env_steps_dropped_lifetime", 0)
        self._lost_by_aggregators += lost if math.isfinite(lost) else 0
        refused = algorithm.learner_group.get_stats()["learner_group_ts_dropped_lifetime"]
        metrics["steps_discarded"] = refused + self._lost_by_aggregators
        sampled = result.get("num_env_steps_sampled_lifetime", 0)
        metrics["steps_sampled"] = max(sampled - self._first_env_step, 0)
        lags = (
            module_result.get(_LAG, math.nan)
            for module_result in result.get("learners", {}).values()
        )
        if known := list(filter(math.isfinite, lags)):
            metrics["policy_lag"] = fmean(known)
        return metrics

    def since_the_start(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """Returns the metrics with the earlier jobs' counts added, and keeps them in `totals`."""
        self.totals = {name: self._earlier[name] + metrics.get(name, 0) for name in _TOTALS}
        return {**metrics, **self.totals}


def with_server_steps(learners: dict[str, float], server: Mapping[str, float]) -> dict[str, float]:
    """Returns the learners' metrics, with the steps that a policy server sampled and dropped."""
    if not server:
        return learners
    discarded = learners["steps_discarded"] + server["steps_dropped"]
    return learners | {"steps_sampled": server["steps_sampled"], "steps_discarded": discarded}


def _read_meter(learner: Queued) -> dict[str, float]:
    return learner.queue.meter.read()


def _combine(readings: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Returns the sum of each count over the learners' queues, and the mean of the rest."""
    combined = {}
    for name in {name for reading in readings for name in reading}:
        values = [reading[name] for reading in readings if name in reading]
        combined[name] = sum(values) if name in COUNTS else fmean(values)
    return combined
