"""Ends a run whose remote env runners only crash. RLlib would restart them for ever."""

from collections.abc import Mapping

RESTARTS = "fault_tolerance/num_remote_worker_restarts"
HEALTHY = "fault_tolerance/num_healthy_workers"
PATIENCE = 2
"""Iterations in a row. One without a sample may be a node's failure, which RLlib gets over."""


class CrashWatch:
    def __init__(self) -> None:
        self._env_steps = 0
        self._restarts = 0.0
        self.barren = 0
        """Iterations in a row in which runners were down or restarted, and nothing was sampled."""

    def see(self, env_steps: int, metrics: Mapping[str, float], runners: int) -> None:
        restarts = metrics.get(RESTARTS, 0)
        troubled = restarts > self._restarts or metrics.get(HEALTHY, runners) < runners
        self.barren = self.barren + 1 if troubled and env_steps == self._env_steps else 0
        self._env_steps, self._restarts = env_steps, restarts
