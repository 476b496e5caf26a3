"""An Algorithm, an env runner, functions, and an environment that tells who acted."""

import random

import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner


class Marking(RLlibCallback):
    def on_train_result(self, *, result, **_):
        result["marked"] = 1


class CountingConfig(PPOConfig):
    def __init__(self):
        super().__init__()
        self.stride, self.offset = 1, 0
        self.training(gamma=0.5, lambda_=0.5).env_runners(num_env_runners=7).callbacks(Marking)
        self.rl_module(model_config={"max_seq_len": 5, "fcnet_hiddens": [3]})

    def training(self, *, stride=None, **others):
        self.stride = stride or self.stride
        return super().training(**others)


class Counting(PPO):
    count = 0

    @classmethod
    def get_default_config(cls):
        return CountingConfig()

    def training_step(self):
        super().training_step()
        self.count += self.config.stride
        self.metrics.log_value("count", self.count + self.config.offset, window=1)

    def get_state(self, *args, **kwargs):
        return super().get_state(*args, **kwargs) | {"count": self.count}

    def set_state(self, state):
        super().set_state(state)
        self.count = state.get("count", self.count)


class Greedy(PPO):
    @classmethod
    def default_resource_request(cls, config):
        return super().default_resource_request(config.copy().env_runners(num_env_runners=3))


class Weighing(MultiAgentEnvRunner):
    def sample(self, **options):
        (encoder,) = (module for name, module in self.module.items() if "encoder" in name)
        weight = sum(float(each.detach().abs().sum()) for each in encoder.parameters())
        self.metrics.log_value("encoder_weight", weight, window=1)
        return super().sample(**options)


def by_number(agent_id, episode, prefix):
    return f"{prefix}{str(agent_id)[-1]}"


def at_random(agent_id, episode):
    return random.choice(["one", "two"])


def by_name(agent_id, episode):
    return "steady" if agent_id == "pacer" else ["a", "b"][int(episode.id_, 16) % 2]


def on_train_result(*, algorithm, **_):
    copy = RLModuleSpec.from_module(algorithm.get_module("one"))
    algorithm.add_module(f"copy_{algorithm.iteration}", copy, add_to_eval_env_runners=False)


def play_some(algorithm, runners, episodes):
    played = runners.local_env_runner.sample(num_episodes=episodes)
    return {"longest": max(map(len, played))}, sum(map(len, played)), 0


class Echo(MultiAgentEnv):
    """Each agent is paid its action. `late` joins at step 4, and an episode has 10 steps."""

    def __init__(self, config=None):
        super().__init__()
        self.possible_agents = ["early", "late"]
        self.observation_spaces = dict.fromkeys(self.possible_agents, Box(0, 1, (1,)))
        self.action_spaces = dict.fromkeys(self.possible_agents, Discrete(3))

    def reset(self, *, seed=None, options=None):
        self.steps, self.agents = 0, ["early"]
        return {"early": np.zeros(1, np.float32)}, {}

    def step(self, actions):
        self.steps += 1
        self.agents = self.possible_agents[: 1 + (self.steps >= 4)]
        seen = {agent: np.zeros(1, np.float32) for agent in self.agents}
        paid = {agent: float(action) for agent, action in actions.items()}
        return seen, paid, {"__all__": self.steps == 10}, {"__all__": False}, {}
