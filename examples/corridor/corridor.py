"""A corridor with its exit at the right end. Each step costs a little."""

import gymnasium
import numpy as np

STEP_COST = 0.01


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, config):
        self.length = config["length"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return self.observation(), {}

    def step(self, action):
        self.place = max(self.place + (1 if action else -1), 0)
        self.steps += 1
        is_out = self.place == self.length
        is_late = not is_out and self.steps == 10 * self.length
        return self.observation(), float(is_out) - STEP_COST, is_out, is_late, {}

    def observation(self):
        return np.float32([self.place / self.length])
