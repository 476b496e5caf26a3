"""Changes DQN's epsilon, of which each copy of each module has its own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.rllib.algorithms import Algorithm
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils.schedules.scheduler import Scheduler

from trainer import ray_internals
from trainer.job import inspection
from trainer.job.changing import CannotChange, configs


class Epsilon:
    """Keeps the latest epsilon in all runners. Ray restarts one with the config that it first had.

    RLlib notices a restart only if a call fails meanwhile, so each iteration tells them again.
    """

    def __init__(self, first: Any, server: ActorHandle | None) -> None:
        self._server = server
        self._values = [first]
        """All that the run has had. A module with any other has one of its own, and keeps it."""

    def change(self, algorithm: Algorithm, value: Any) -> None:
        change = partial(_change, [*self._values, value])
        if not any(inspection.answers(algorithm.learner_group.foreach_learner(change))):
            raise CannotChange("No module takes its epsilon_schedule from training.epsilon.")
        if len(self._values) == 1:
            algorithm.step = partial(self._step, algorithm, algorithm.step)
            algorithm.restore_env_runners = partial(self._restore, algorithm.restore_env_runners)
        self._values.append(value)
        self._tell_runners(algorithm)
        if self._server:
            ray.get(self._server.with_runner.remote(change))

    def _tell_runners(self, algorithm: Algorithm) -> None:
        for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
            group.foreach_env_runner(partial(_change, self._values))

    def _step(self, algorithm: Algorithm, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        self._tell_runners(algorithm)
        return step()

    def _restore(
        self, restore: Callable[[EnvRunnerGroup], list[int]], env_runner_group: EnvRunnerGroup
    ) -> list[int]:
        if restored := restore(env_runner_group):
            env_runner_group.foreach_env_runner(partial(_change, self._values))
        return restored


def _change(values: Sequence[Any], holder: Learner | EnvRunner) -> bool:
    """Gives the last value to the modules that have any of these. Returns whether there is one."""
    held, latest, is_followed = holder.module, values[-1], False
    for wrapped in held.values() if isinstance(held, MultiRLModule) else filter(None, [held]):
        module = wrapped.unwrapped()
        schedule = getattr(module, "epsilon_schedule", None)
        given = ray_internals.given_to(schedule) if isinstance(schedule, Scheduler) else None
        if any(configs.is_same(given, value) for value in values):
            is_followed = True
            if not configs.is_same(given, latest):
                module.epsilon_schedule = Scheduler(latest, framework=module.framework)
                module.model_config = {**module.model_config, "epsilon": latest}
    if is_followed:
        configs.set_value(holder.config, "epsilon", latest)
    return is_followed
