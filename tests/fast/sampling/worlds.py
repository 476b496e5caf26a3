"""Small environments, connectors and callbacks whose every value depends on what came before."""

import copy

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple, flatten
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.multi_agent_env import MultiAgentEnv

AGENTS = (5, 8, 2)
"""A set orders these otherwise, but alike in every process, which it would not do with names."""
VECTOR = Box(-1, 1, (3,))
OBSERVATIONS = {
    "vector": VECTOR,
    "doubles": Box(-1, 1, (2,), np.float64),
    "choice": Discrete(4),
    "nested": Dict({"a": VECTOR, "b": Tuple([Discrete(2), Box(0, 1, (2,))])}),
    "image": Box(0, 1, (4, 4, 1)),
}
ACTIONS = {
    "choice": Discrete(3),
    "choices": MultiDiscrete([2, 3]),
    "bounded": Box(np.float32([-2, 0]), np.float32([0.5, 3])),
    "unbounded": Box(-np.inf, np.inf, (1,)),
    "nested": Dict({"a": Discrete(2), "b": Box(0, 3, (2,))}),
}


def _worth(space, action):
    """Returns a reward that tells which action the environment got."""
    values = flatten(space, action).astype(float)
    return float(values @ np.arange(1, len(values) + 1))


def _info(rng):
    mask = rng.integers(2, size=3).astype(np.int8)
    mask[rng.integers(3)] = 1
    return {"action_mask": mask} | ({"luck": rng.random()} if rng.random() < 0.3 else {})


class Solo(gymnasium.Env):
    """Ends by chance or at `limit` steps, and fails by the chance `failing`."""

    def __init__(self, config):
        self.observation_space = copy.deepcopy(OBSERVATIONS[config["observations"]])
        self.action_space = copy.deepcopy(ACTIONS[config["actions"]])
        self.limit, self.failing = config["limit"], config.get("failing", 0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), _info(self.np_random)

    def step(self, action):
        if np.random.random() < self.failing:
            raise OSError("The simulator has gone.")
        self.steps += 1
        ends = self.np_random.random() < 0.15, self.steps >= self.limit
        reward = _worth(self.action_space, action)
        return self.observation_space.sample(), reward, *ends, _info(self.np_random)


class Crowd(MultiAgentEnv):
    """Three agents who may take turns, leave early, and of whom the last may join late."""

    def __init__(self, config):
        super().__init__()
        self.config = config
        self.possible_agents = self.agents = list(AGENTS)
        self.seen = copy.deepcopy(OBSERVATIONS[config["observations"]])
        self.done = copy.deepcopy(ACTIONS[config["actions"]])
        self.observation_spaces = dict.fromkeys(self.agents, self.seen)
        self.action_spaces = dict.fromkeys(self.agents, self.done)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.seen.seed(seed)
            self.done.seed(seed)
        self.steps = 0
        self.playing = self.agents[: 2 if self.config["late"] else 3]
        self.known = set(self._next())
        return self._views(self._next())

    def _next(self):
        turn = [self.playing[self.steps % len(self.playing)]] if self.playing else []
        return turn if self.config["turns"] else self.playing

    def _views(self, agents):
        observations = {agent: self.seen.sample() for agent in agents}
        return observations, {agent: _info(self.np_random) for agent in agents}

    def step(self, actions):
        if np.random.random() < self.config.get("failing", 0):
            raise OSError("The simulator has gone.")
        self.steps += 1
        rewards = {agent: _worth(self.done, action) for agent, action in actions.items()}
        leaving = [agent for agent in actions if self.np_random.random() < self.config["leaving"]]
        self.playing = [agent for agent in self.playing if agent not in leaving]
        if not self.known.intersection(self.playing):
            self.playing = []  # RLlib ends an episode once all that it has seen are done.
        if self.playing and self.steps == self.config["late"]:
            self.playing.append(AGENTS[-1])
        is_cut = self.steps >= self.config["limit"]
        going_on = [a for a in self.playing if a in self.known] if is_cut else self._next()
        self.known.update(going_on)
        observations, infos = self._views([*going_on, *leaving])
        terminated = {agent: agent in leaving for agent in observations}
        terminated["__all__"] = not self.playing
        truncated = {"__all__": is_cut and not terminated["__all__"]}
        return observations, rewards, terminated, truncated, infos


class Witness(RLlibCallback):
    """Notes what each hook sees."""

    def __init__(self):
        self.seen = []

    def _note(self, hook, episode, env_index, metrics_logger, **others):
        steps = metrics_logger.peek("num_env_steps_sampled_lifetime", default=0)
        view = episode.get_observations(-1) if episode.is_reset else None
        self.seen.append((hook, env_index, len(episode), steps, view, sorted(others)))

    def on_episode_created(self, **kwargs):
        self._note("created", **kwargs)

    def on_episode_start(self, **kwargs):
        self._note("start", **kwargs)

    def on_episode_step(self, **kwargs):
        self._note("step", **kwargs)
        kwargs["episode"].custom_data.setdefault("steps", []).append(kwargs["env_index"])

    def on_episode_end(self, **kwargs):
        self._note("end", **kwargs)
        self.seen.append([len(chunk) for chunk in kwargs["prev_episode_chunks"]])

    def on_sample_end(self, *, samples, **_):
        self.seen.append([len(chunk) for chunk in samples])


class AddColumn(ConnectorV2):
    """Adds a column that belongs to no episode."""

    def __call__(self, *, batch, episodes, **_):
        for episode in episodes:
            self.add_batch_item(batch, "age", episode.t)
        return batch


class HalveActions(ConnectorV2):
    def __call__(self, *, batch, **_):
        self.foreach_batch_item_change_in_place(batch, "actions", lambda action, *_: action / 2)
        return batch
