"""Faults of the kind that users' own code has, for a spec to name."""

from typing import Any

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns


def _unbounded(space: Any) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(-np.inf, np.inf, space.shape, space.dtype)


def scaled_rewards(env: gymnasium.Env, factor: float) -> gymnasium.Env:
    return gymnasium.wrappers.TransformReward(env, lambda reward: factor * float(reward))


def scaled_observations(env: Any, factor: float, features: int | None = None) -> Any:
    """Multiplies the first `features` of each observation, or all, as a wrong unit does."""

    def scaled(observation: np.ndarray) -> np.ndarray:
        observation = observation.copy()
        observation[:features] *= factor
        return observation

    if isinstance(env, gymnasium.Env):
        space = _unbounded(env.observation_space)
        return gymnasium.wrappers.TransformObservation(env, scaled, space)
    reset, step = env.reset, env.step

    def with_scaled(outcome: tuple[Any, ...]) -> tuple[Any, ...]:
        return {agent: scaled(seen) for agent, seen in outcome[0].items()}, *outcome[1:]

    env.reset = lambda **options: with_scaled(reset(**options))
    env.step = lambda actions: with_scaled(step(actions))
    return env


class IgnoredActions(gymnasium.Wrapper):
    """Acts at random, whatever the agent chooses, once it has taken `after` steps."""

    def __init__(self, env: gymnasium.Env, after: int = 0) -> None:
        super().__init__(env)
        self._steps_left = after

    def step(self, action: Any) -> Any:
        self._steps_left -= 1
        return self.env.step(action if self._steps_left >= 0 else self.action_space.sample())


class EntropyWithTheWrongSign(PPOTorchLearner):
    def compute_loss_for_module(self, **given: Any) -> torch.Tensor:
        policy = self.module[given["module_id"]].get_train_action_dist_cls()
        entropy = policy.from_logits(given["fwd_out"][Columns.ACTION_DIST_INPUTS]).entropy()
        return super().compute_loss_for_module(**given) + entropy.mean()
