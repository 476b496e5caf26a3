"""Beside the scripts, so only a process with their folder on its path can import it."""

import os
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from ray.rllib.env.multi_agent_env import MultiAgentEnv

SEEN = Dict({"place": Discrete(10), "noise": Box(-np.inf, np.inf, (2,))})


class Corridor(gymnasium.Env):
    """It needs the script's current folder, and a variable that it gives to `ray.init`."""

    observation_space, action_space = SEEN, Box(2.0, 6.0, (1,))

    def __init__(self, config=None):
        self.length, self.pay = int(Path("length.txt").read_text()), float(os.environ["PAY"])

    def observe(self):
        return {"place": self.place, "noise": self.np_random.normal(50, 9, 2).astype(np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.observe(), {}

    def step(self, action):
        self.place += 1
        return self.observe(), self.pay, self.place == self.length, False, {}


class Pair(MultiAgentEnv):
    """Each of two agents is paid its action. They see numbers of different sizes."""

    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = ["low", "high"]
        self.observation_spaces = dict.fromkeys(self.agents, Box(-np.inf, np.inf, (2,)))
        self.action_spaces = dict.fromkeys(self.agents, Box(-0.01, 0.01, (1,)))

    def observe(self):
        drawn = self.np_random.normal([[0], [100]], 1, (2, 2)).astype(np.float32)
        return dict(zip(self.agents, drawn, strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, actions):
        self.steps += 1
        rewards = {agent: float(action[0]) for agent, action in actions.items()}
        return self.observe(), rewards, {"__all__": self.steps == 10}, {"__all__": False}, {}
