"""A code package for test_lineups.py: an environment that keeps its own books."""

import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class Traffic(MultiAgentEnv):
    """The cars take turns, and are paid out of turn too. The others come and go.

    bike_7 and bus_0 are not among its possible agents.
    """

    def __init__(self, config):
        super().__init__()
        self.books = Path(config["books"])
        self.stays = {"bike_7": (3, 4), "bike_0": (0, 2), "bike_1": (8, 99)}
        self.stays |= {"bus_0": (5, 99)} if config.get("bus") else {}
        self.possible_agents = ["car_0", "car_1", "bike_0", "bike_1"]
        self.observation_spaces = defaultdict(lambda: Box(0, 1, (1,)))
        self.action_spaces = defaultdict(lambda: Discrete(4))
        for agent in self.possible_agents:
            self.observation_spaces[agent], self.action_spaces[agent]

    def reset(self, *, seed=None, options=None):
        self.t, self.length = 0, random.randint(10, 24)
        self.key = random.SystemRandom().getrandbits(48)
        self.account = defaultdict(lambda: {"return": 0, "actions": []})
        self.agents = ["car_0", "car_1", "bike_0"]
        return self._seen(["car_0", "bike_0"]), {}

    def step(self, actions):
        self.t += 1
        for agent, action in actions.items():
            self.account[agent]["actions"].append(int(action))
        is_over = self.t == self.length
        others = [agent for agent, (a, b) in self.stays.items() if a <= self.t <= b]
        self.agents = ["car_0", "car_1", *others]
        rewards = {agent: random.randint(-3, 9) for agent in self.agents}
        rewards |= {"bike_1": 100} if self.t == 6 else {}  # Before it has joined.
        for agent, reward in rewards.items():
            self.account[agent]["return"] += reward
        done = {a: is_over or self.t == self.stays.get(a, (0, 0))[1] for a in self.agents}
        for agent in filter(done.get, done):
            self.account[agent]["left"] = self.t
        seen = self._seen(self.agents if is_over else [f"car_{self.t % 2}", *others])
        if is_over:
            with self.books.open("a") as books:
                books.write(json.dumps([self.key, self.length, self.account]) + "\n")
        infos = {agent: {"key": self.key, "ok": is_over} for agent in seen}
        done = {agent: done[agent] for agent in seen} | {"__all__": is_over}
        return seen, rewards, done, {"__all__": False}, infos

    def _seen(self, agents):
        for agent in agents:
            self.account[agent].setdefault("joined", self.t)
        return {agent: np.array([self.t / self.length], np.float32) for agent in agents}


class Three(DefaultPPOTorchRLModule):
    """It learns, and always takes the action 3."""

    def _forward(self, batch, **options):
        return _with_three(super()._forward(batch, **options))

    def _forward_train(self, batch, **options):
        return _with_three(super()._forward_train(batch, **options))


def _with_three(output):
    return output | {"action_dist_inputs": output["action_dist_inputs"] + torch.eye(4)[3] * 50}
