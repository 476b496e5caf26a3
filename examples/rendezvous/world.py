"""Two walkers on a grid have to stand on the same square. Each sees only where the other is."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
COLOURS = {"walker_0": (37, 99, 217), "walker_1": (217, 102, 11)}
MEETING_REWARD = 1.0
STEP_COST = 0.02


class Rendezvous(ParallelEnv):
    def __init__(self, size=12, reach=2, render_mode=None):
        self.metadata = {"name": "rendezvous_v0", "render_modes": ["rgb_array"]}
        self.size, self.render_mode = size, render_mode
        self.reach = reach  # How far apart they may start. The curriculum raises it.
        self.possible_agents = list(COLOURS)
        self.random = np.random.default_rng()
        self.sees = Box(-1, 1, (4,))
        self.does = Discrete(len(MOVES))

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), 0
        self.places = np.zeros((2, 2), int)
        while self.have_met():
            first = self.random.integers(self.size, size=2)
            second = first + self.random.integers(-self.reach, self.reach + 1, size=2)
            self.places = np.clip([first, second], 0, self.size - 1)
        return self.observations(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        for index, agent in enumerate(self.possible_agents):
            if not self.have_met():
                moved = self.places[index] + MOVES[actions[agent]]
                self.places[index] = np.clip(moved, 0, self.size - 1)
        met = self.have_met()
        late = not met and self.steps >= 4 + self.reach
        outcome = (MEETING_REWARD * met - STEP_COST, met, late, {"met": met})
        observations, present = self.observations(), self.agents
        if met or late:
            self.agents = []
        return observations, *(dict.fromkeys(present, each) for each in outcome)

    def have_met(self):
        return bool((self.places[0] == self.places[1]).all())

    def observations(self):
        gap = self.places[1] - self.places[0]
        seen = np.concatenate([gap / self.size, np.sign(gap)]).astype(np.float32)
        return dict(zip(self.possible_agents, (seen, -seen), strict=True))

    def render(self):
        squares = np.indices((self.size, self.size)).sum(axis=0) % 2
        grid = np.repeat((245 - 12 * squares)[..., None], 3, axis=2).astype(np.uint8)
        for place, colour in zip(self.places, COLOURS.values(), strict=True):
            grid[tuple(place)] = colour
        return grid.repeat(20, axis=0).repeat(20, axis=1)
