"""The scripted environment with several agents. Its episodes last as `scripted.py` says."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from trainer.envs.interfaces import ResetResult, Space, StepResult
from trainer.envs.scripted import Script


class Relay(ParallelEnv):
    """Three agents with different spaces.

    `pacer` plays throughout and is paid t at step t. `starter` leaves after step 5 and is paid -1
    a step. `anchor` joins at step 8 and is paid 0.5 a step, that one included.
    """

    STARTER_LEAVES = 5
    ANCHOR_JOINS = 8

    def __init__(self, length: int = 20, fail_at: int | None = None) -> None:
        if length <= self.ANCHOR_JOINS:
            raise ValueError(f"length must be above {self.ANCHOR_JOINS}")
        self.script = Script(length, fail_at)
        self.metadata = {"name": "relay_v0"}
        self.sizes = {"pacer": 3, "starter": 2, "anchor": 2}
        self.possible_agents = list(self.sizes)
        self.observation_spaces = {agent: Box(0, 1, (n,)) for agent, n in self.sizes.items()}
        self.action_spaces: dict[str, Space] = {
            agent: Discrete(n) for agent, n in self.sizes.items()
        }

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> ResetResult:
        self.script.begin(seed)
        self.agents = ["pacer", "starter"]
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> StepResult:
        script = self.script
        script.tick()
        if script.t == self.ANCHOR_JOINS:
            self.agents.append("anchor")
        present, observations = self.agents, self._observations()
        reward_of = {"pacer": float(script.t), "starter": -1.0, "anchor": 0.5}
        last_step = {"starter": self.STARTER_LEAVES}
        done = {agent: script.t == last_step.get(agent, script.length) for agent in present}
        self.agents = [agent for agent in present if not done[agent]]
        rewards = {agent: reward_of[agent] for agent in present}
        truncated = dict.fromkeys(present, False)
        return observations, rewards, done, truncated, {agent: {} for agent in present}

    def _observations(self) -> dict[str, np.ndarray]:
        return {agent: self.script.observation(self.sizes[agent]) for agent in self.agents}
