"""Environments with spaces that RLlib's networks need connectors for."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete


class Drawn(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


class Mixed(Drawn):
    observation_space = Dict(place=Box(-1, 1, (2, 2)), room=Discrete(3, start=1))
    action_space = Dict(gear=MultiDiscrete([1, 3], start=[0, 5]), push=Box(0, 10, (2,)))


class Screen(Drawn):
    observation_space = Box(0, 255, (3, 20, 20), np.uint8)
    action_space = Discrete(3, start=-1)
