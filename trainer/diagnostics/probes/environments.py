"""A probe as an environment, with the agents and the spaces of the real one."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from trainer.diagnostics.probes.catalog import Probe
from trainer.envs import actions
from trainer.envs.agents import Agent, are_several
from trainer.envs.checks.figures import Observed
from trainer.envs.interfaces import AgentID, GymEnv, ResetResult, Space, StepResult

INFO = "rlweb_probe"
"""The key of a `FinalReward` in an episode's last info. Connectors may change rewards."""


class FinalReward(NamedTuple):
    episode: int
    """The index of the episode among the probe's."""
    reward: float


@dataclass(frozen=True)
class ProbeEnvs:
    """Makes each probe's environment, from the real one's agents and two of its observations."""

    agents: tuple[Agent, ...]
    observations: Mapping[AgentID, tuple[Observed, Observed]]
    decodes_actions: bool
    """Whether actions arrive as a module gives them. That is so for a spec, and not a source."""

    def make(self, probe: Probe, env_config: object = None) -> GymEnv:
        game = _SeveralAgents(self, probe)
        return game if are_several(self.agents) else _OneAgent(game)


class _SeveralAgents(MultiAgentEnv):
    """All agents act at once in the same episode of the probe, and each has its own reward."""

    def __init__(self, envs: ProbeEnvs, probe: Probe) -> None:
        super().__init__()
        self._envs, self._probe = envs, probe
        self.observation_spaces = {agent.id: agent.observation_space for agent in envs.agents}
        self.action_spaces = {agent.id: agent.action_space for agent in envs.agents}
        self.possible_agents, self.agents = list(self.action_spaces), list(self.action_spaces)

    def reset(self, *, seed: int | None = None, options: object = None) -> ResetResult:
        super().reset(seed=seed)
        self._episode = int(self.np_random.integers(len(self._probe.episodes)))
        self._steps = 0
        return self._observe()

    def step(self, action_dict: dict[AgentID, Any]) -> StepResult:
        self._steps += 1
        is_over = self._steps == self._probe.length
        observations, infos = self._observe()
        rewards = dict.fromkeys(self.agents, 0.0)
        for agent, action in action_dict.items() if is_over else ():
            rewards[agent] = self._reward(agent, action)
            infos[agent][INFO] = FinalReward(self._episode, rewards[agent])
        everyone = [*self.agents, "__all__"]
        ended = dict.fromkeys(everyone, is_over), dict.fromkeys(everyone, False)
        return observations, rewards, *ended, infos

    def _observe(self) -> tuple[dict[AgentID, Any], dict[AgentID, Any]]:
        index = self._probe.episodes[self._episode][min(self._steps, self._probe.length - 1)]
        shown = {agent: pair[index] for agent, pair in self._envs.observations.items()}
        # A connector may change an observation in place.
        observations = {agent: copy.deepcopy(one.observation) for agent, one in shown.items()}
        return observations, {agent: dict(one.info) for agent, one in shown.items()}

    def _reward(self, agent: AgentID, action: object) -> float:
        reward, space = float(self._probe.rewards[self._episode]), self.action_spaces[agent]
        if not self._probe.rewards_actions:
            return reward
        if self._envs.decodes_actions:
            action = actions.decode(space, action)
        return reward * (side_of(space, action) or 0.0)


class _OneAgent(gymnasium.Env[Any, Any]):
    def __init__(self, game: _SeveralAgents) -> None:
        self._game, (self._agent,) = game, game.agents
        self.observation_space = game.observation_spaces[self._agent]
        self.action_space = game.action_spaces[self._agent]

    def reset(self, *, seed: int | None = None, options: object = None) -> ResetResult:
        observations, infos = self._game.reset(seed=seed)
        return observations[self._agent], infos[self._agent]

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = (
            by_agent[self._agent] for by_agent in self._game.step({self._agent: action})
        )
        return observation, reward, terminated, truncated, info


def side_of(space: Space, action: Any) -> float | None:
    """Divides any action space into two halves, and scores an action from -1 to 1.

    An odd choice has 1 and an even one -1, so that random play finds both among many actions. A
    continuous action goes by its sum. It returns None if the space leaves no choice.
    """
    if isinstance(space, Dict | Tuple):
        keys = space.keys() if isinstance(space, Dict) else range(len(space))
        sides = (side_of(space[key], action[key]) for key in keys)  # type: ignore[index]
        return next((side for side in sides if side is not None), None)
    values = np.ravel(tree.flatten(action)).astype(float)
    if isinstance(space, Discrete | MultiDiscrete | MultiBinary):
        sizes = space.n if isinstance(space, Discrete) else getattr(space, "nvec", 2)
        counts = np.broadcast_to(np.ravel(sizes), values.shape)
        choices = (values - np.ravel(getattr(space, "start", 0)))[counts > 1]
        return 2.0 * (choices[0] % 2) - 1 if choices.size else None
    if isinstance(space, Box):
        low, high = np.ravel(space.low).astype(float), np.ravel(space.high).astype(float)
        is_bounded = np.maximum(np.abs(low), np.abs(high)) < 1e9
        low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
        if (is_free := high > low).any():
            shares = (values - low)[is_free] / (high - low)[is_free]
            return float(np.clip((2 * shares - 1).sum() / math.sqrt(is_free.sum()), -1, 1))
    return None
