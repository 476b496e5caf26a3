"""Waits for remote env runners that restart, and ends a run whose runners only crash."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import ActorDiedError, RayError

from trainer import ray_internals
from trainer.ray_internals import messages

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm
    from ray.rllib.env.env_runner_group import EnvRunnerGroup

RESTARTS = "fault_tolerance/num_remote_worker_restarts"
HEALTHY = "fault_tolerance/num_healthy_workers"
PATIENCE = 2
"""How many iterations in a row may sample nothing. RLlib gets over one, after a node's failure."""
RESTART_PATIENCE_S = 120


def train_once(algorithm: Algorithm) -> dict[str, Any]:
    """Trains for one iteration, and begins it again if the last runner is lost during it."""
    for _ in range(PATIENCE):
        _await_a_runner(algorithm.env_runner_group)
        try:
            return algorithm.train()
        except ValueError as error:
            if not messages.has_no_env_runner(error):
                raise
    _await_a_runner(algorithm.env_runner_group)
    return algorithm.train()


def _await_a_runner(group: EnvRunnerGroup | None) -> None:
    """Waits until a remote runner is up, or all are dead for good, or the time runs out.

    While none is up, RLlib would race through empty iterations, and spend the budget on them.
    """
    if not group or group.num_healthy_remote_workers():
        return
    runners, deadline = ray_internals.remote_runners(group), time.monotonic() + RESTART_PATIENCE_S
    while runners and time.monotonic() < deadline:
        for runner in list(runners):
            try:
                ray.get(runner.ping.remote(), timeout=1)
            except ActorDiedError:
                runners.remove(runner)
            except RayError:
                time.sleep(0.2)
            else:
                return


class CrashWatch:
    """Notices env runners that only crash, which RLlib would restart for ever."""

    def __init__(self, runners: int) -> None:
        self._runners = runners
        self._env_steps = 0
        self._restarts = 0.0
        self.empty_iterations = 0
        """Iterations in a row in which runners were down or restarted, and nothing was sampled."""

    def record(self, env_steps: int, metrics: Mapping[str, float]) -> None:
        restarts = metrics.get(RESTARTS, 0)
        healthy = metrics.get(HEALTHY, self._runners)
        had_crash = restarts > self._restarts or healthy < self._runners
        is_empty = had_crash and env_steps == self._env_steps
        self.empty_iterations = self.empty_iterations + 1 if is_empty else 0
        self._env_steps, self._restarts = env_steps, restarts
