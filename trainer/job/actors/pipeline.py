"""The `pipeline/` metrics: what became of the sampled steps on their way to the learner."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from trainer.job import inspection
from trainer.queueing.meter import COUNTS

_LAG = "diff_num_grad_updates_vs_sampler_policy"
_TOTALS = (*COUNTS, "steps_sampled", "steps_discarded")


class Pipeline:
    def __init__(self, earlier: Mapping[str, float], env_steps: int) -> None:
        """What was waiting when an earlier job ended has been lost, and counts as dropped."""
        self.totals = {name: earlier.get(name, 0) for name in _TOTALS}
        self._earlier = Counter(self.totals)
        for unit in ("batches", "steps"):
            self._earlier[f"{unit}_dropped"] += self._earlier.pop(f"{unit}_waiting")
        self._began_at = env_steps
        self._lost_by_aggregators = 0

    def of_learners(self, algorithm: Any, result: Mapping[str, Any]) -> dict[str, float]:
        group = algorithm.learner_group
        found = _joined(inspection.answers(group.foreach_learner(_reading)))
        # Despite its name, this one is for the iteration.
        lost = result.get("aggregator_actors", {}).get("num_env_steps_dropped_lifetime", 0)
        self._lost_by_aggregators += lost if math.isfinite(lost) else 0
        refused = group.get_stats()["learner_group_ts_dropped_lifetime"]
        found["steps_discarded"] = refused + self._lost_by_aggregators
        sampled = result.get("num_env_steps_sampled_lifetime", 0)
        found["steps_sampled"] = max(sampled - self._began_at, 0)
        lags = (each.get(_LAG, math.nan) for each in result.get("learners", {}).values())
        if known := list(filter(math.isfinite, lags)):
            found["policy_lag"] = fmean(known)
        return found

    def since_the_start(self, found: Mapping[str, float]) -> dict[str, float]:
        self.totals = {name: self._earlier[name] + found.get(name, 0) for name in _TOTALS}
        return {**found, **self.totals}


def behind(learners: dict[str, float], server: Mapping[str, float]) -> dict[str, float]:
    """With a policy server, if there is one, before the learners' queues."""
    if not server:
        return learners
    discarded = learners["steps_discarded"] + server["steps_dropped"]
    return learners | {"steps_sampled": server["steps_sampled"], "steps_discarded": discarded}


def _reading(learner: Any) -> dict[str, float]:
    return learner.queue.meter.read()


def _joined(readings: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each learner has a queue of its own."""
    return {
        name: (sum if name in COUNTS else fmean)([each[name] for each in readings if name in each])
        for name in {name for each in readings for name in each}
    }
