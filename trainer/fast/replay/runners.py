"""The env runners' side of an off-policy iteration: sampling, counting steps, and new weights."""

from typing import Any

import torch
from ray.rllib.algorithms import Algorithm
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample
from ray.rllib.utils import metrics as names
from ray.rllib.utils.typing import EpisodeType

from trainer.fast import columns
from trainer.fast.learning.updates import has_changing_buffers
from trainer.fast.parts import is_inherited

_ENV_STEPS, _AGENT_STEPS = (
    names.NUM_ENV_STEPS_SAMPLED_LIFETIME,
    names.NUM_AGENT_STEPS_SAMPLED_LIFETIME,
)


def of(algorithm: Algorithm) -> "Runners":
    is_alone = not algorithm.env_runner_group.num_remote_workers()
    is_rllibs = type(algorithm.env_runner) in (SingleAgentEnvRunner, MultiAgentEnvRunner)
    counts_env_steps = algorithm.config.count_steps_by == "env_steps"
    return (LocalRunner if is_alone and is_rllibs and counts_env_steps else Runners)(algorithm)


class Runners:
    """Any runners, through RLlib's own calls."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self._group = algorithm, algorithm.env_runner_group
        self._read_counts()

    def _read_counts(self) -> None:
        peek = self._algorithm.metrics.peek
        self._env_steps = peek((names.ENV_RUNNER_RESULTS, _ENV_STEPS), default=0)
        self._agent_steps = peek((names.ENV_RUNNER_RESULTS, _AGENT_STEPS), default={})

    @property
    def counted(self) -> float:
        """The steps so far, in the unit that the config counts by."""
        by_agents = self._algorithm.config.count_steps_by == "agent_steps"
        return sum(self._agent_steps.values()) if by_agents else self._env_steps

    def timesteps(self) -> dict[str, Any]:
        return {_ENV_STEPS: self._env_steps, _AGENT_STEPS: self._agent_steps}

    def sample(self) -> list[EpisodeType]:
        episodes, results = synchronous_parallel_sample(
            worker_set=self._group,
            sample_timeout_s=self._algorithm.config.sample_timeout_s,
            _uses_new_env_runners=True,
            _return_metrics=True,
        )
        self._algorithm.metrics.aggregate(results, key=names.ENV_RUNNER_RESULTS)
        self._read_counts()
        return episodes

    def are_healthy(self) -> bool:
        """Returns False if a runner is down. RLlib restores runners between its steps."""
        return self._group.num_healthy_remote_workers() == self._group.num_remote_workers()

    def sync(self, modules: list[str]) -> None:
        learners = self._algorithm.learner_group
        self._group.sync_weights(
            from_worker_or_learner_group=learners, policies=set(modules), inference_only=True
        )

    def report(self) -> None:
        """Does nothing, since each sample has come with its metrics."""


class LocalRunner(Runners):
    """The main process's own runner, whose metrics can wait until the iteration ends."""

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__(algorithm)
        self._runner = algorithm.env_runner
        self._learner = algorithm.learner_group._learner
        self._tensors: dict[str, Any] = {}

    def sample(self) -> list[EpisodeType]:
        episodes, counts = self._runner.sample(), self._agent_steps
        for episode in episodes:
            self._env_steps += len(episode)
            for agent, part in columns.parts_by_agent(episode).items():
                counts[str(agent)] = counts.get(str(agent), 0) + len(part)
        return episodes

    def are_healthy(self) -> bool:
        return True

    def sync(self, modules: list[str]) -> None:
        for module in modules:
            if module not in self._tensors:
                self._tensors[module] = self._pairs_of(module)
            if self._tensors[module] is None:
                super().sync(modules)
                return
        for module in modules:
            targets, sources = self._tensors[module]
            if targets:
                torch._foreach_copy_(targets, sources)
        self._runner._weights_seq_no = self._learner._weights_seq_no

    def _pairs_of(self, name: str) -> tuple[list[Any], list[Any]] | None:
        """Returns the runner's tensors and the learner's, if a sync only copies those."""
        if not is_inherited(self._learner, Learner, "get_state"):
            return None
        on_runner = self._runner.module
        if isinstance(self._runner, SingleAgentEnvRunner):
            on_runner = {DEFAULT_MODULE_ID: on_runner}
        elif not is_inherited(on_runner, MultiRLModule, "set_state"):
            return None
        if name not in on_runner:  # Only the learner has it.
            return [], []
        acting, learning = on_runner[name], self._learner.module[name].unwrapped()
        is_plain = is_inherited(acting, TorchRLModule, "set_state") and is_inherited(
            learning, TorchRLModule, "get_state"
        )
        if not is_plain or has_changing_buffers(learning):
            return None
        targets, sources = acting.state_dict(), learning.state_dict()
        if not all(torch.is_tensor(sources.get(key)) for key in targets):
            return None
        return list(targets.values()), [sources[key] for key in targets]

    def report(self) -> None:
        results = self._runner.get_metrics()
        self._algorithm.metrics.aggregate([results], key=names.ENV_RUNNER_RESULTS)
