"""Builds one config twice, in this process, and gives one of the two the fast path."""

import gymnasium
import numpy as np
import pytest
import ray
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from trainer.fast.reporting import RAY_VERSION

needs_its_ray = pytest.mark.skipif(
    not ray.__version__.startswith(RAY_VERSION), reason="The fast path is made for another Ray."
)

OBSERVATIONS = {
    "vector": Box(-1, 1, (3,)),
    "doubles": Box(-1, 1, (2,), np.float64),
    "image": Box(0, 255, (4, 4, 1), np.uint8),
    "nested": Dict(b=Box(-1, 1, (2,)), a=Tuple((Discrete(3), Box(-1, 1, (1, 2))))),
}
ACTIONS = {
    "choice": Discrete(3),
    "vector": Box(-1, 1, (2,)),
    "choices": MultiDiscrete([2, 3]),
    "nested": Dict(move=Box(-1, 1, (1,)), fire=Discrete(2)),
}


def examples(count):
    return settings(
        max_examples=count,
        phases=[Phase.generate],
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


games = st.lists(
    st.tuples(st.integers(1, 9), st.sampled_from(["terminated", "truncated", "goes on"])),
    min_size=1,
    max_size=6,
)
"""Each episode's length, and how it ends."""


def module_for(agent, *_, **__):
    return "odd" if agent == "b" else "even"


def chunks_of(games, fragment, observations, actions, *, agents="", seed=0, outputs=None):
    """Plays the games side by side, and returns each sample's chunks, as a runner cuts them.

    Of the agents, `a` acts at each step, `b` at every other, and `c` comes late and leaves early.
    """
    observations.seed(seed)
    actions.seed(seed)
    rng, samples = np.random.default_rng(seed), []
    play = _together if agents else _alone
    world = (observations, actions, rng, outputs or dict)
    playing = [play(*game, fragment, *world) for game in games]
    while sample := [chunk for game in playing if (chunk := next(game, None)) is not None]:
        samples.append(sample)
    return samples


def _alone(length, end, fragment, observations, actions, rng, outputs):
    episode = SingleAgentEpisode(observation_space=observations, action_space=actions)
    episode.add_env_reset(observations.sample())
    for step in range(1, length + 1):
        ends = {name: step == length and end == name for name in ("terminated", "truncated")}
        episode.add_env_step(
            observations.sample(),
            actions.sample(),
            rng.normal(),
            extra_model_outputs=outputs(),
            **ends,
        )
        if step == length or step % fragment == 0:
            following = None if episode.is_done else episode.cut(len_lookback_buffer=1)
            yield episode.to_numpy()
            episode = following


def _together(length, end, fragment, observations, actions, rng, outputs):
    episode = MultiAgentEpisode(agent_to_module_mapping_fn=module_for)
    acting = ["a", "b"]
    episode.add_env_reset(observations={agent: observations.sample() for agent in acting})
    for step in range(1, length + 1):
        is_over = step == length and end != "goes on"
        seeing = ["a", *("b" if step % 2 == 0 or is_over else "")]
        seeing += "c" if 2 <= step <= 4 and not (step == 2 and is_over) else ""
        ends = {"terminateds": {"c": True} if step == 4 else {}, "truncateds": {}}
        if is_over:
            ends[f"{end}s"]["__all__"] = True
        episode.add_env_step(
            observations={agent: observations.sample() for agent in seeing},
            actions={agent: actions.sample() for agent in acting},
            rewards={
                agent: rng.normal() for agent in {"b", *acting}.intersection(episode.agent_ids)
            },
            extra_model_outputs={agent: outputs() for agent in acting},
            **ends,
        )
        acting = [agent for agent in seeing if agent != "c" or step < 4]
        if step == length or step % fragment == 0:
            following = None if episode.is_done else episode.cut(len_lookback_buffer=1)
            yield episode.to_numpy()
            episode = following


class Drift(gymnasium.Env):
    """Ends by chance or at a time limit, and rewards an action that suits the observation."""

    observation_space = OBSERVATIONS["vector"]

    def __init__(self, config):
        self.action_space = ACTIONS[config["actions"]]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        self.steps += 1
        reward = float(np.sum(tree.flatten(action)[0]) * self.seen[0])
        return self._observe(), reward, self.np_random.random() < 0.1, self.steps == 9, {}

    def _observe(self):
        self.seen = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.seen


class TwoDrifts(MultiAgentEnv):
    """Two agents take turns at one Drift."""

    def __init__(self, config):
        super().__init__()
        self.drift, self.agents = Drift(config), ["a", "b"]
        self.possible_agents = self.agents
        self.observation_spaces = dict.fromkeys("ab", self.drift.observation_space)
        self.action_spaces = dict.fromkeys("ab", self.drift.action_space)

    def reset(self, *, seed=None, options=None):
        return {"a": self.drift.reset(seed=seed)[0]}, {}

    def step(self, actions):
        ((agent, action),) = actions.items()
        seen, reward, terminated, truncated, _ = self.drift.step(action)
        is_over = (terminated and self.drift.steps > 5) or truncated
        seeing = "ab" if is_over else "ab".replace(agent, "")
        ends = {"__all__": is_over and not truncated}, {"__all__": truncated}
        return dict.fromkeys(seeing, seen), {agent: reward}, *ends, {}


def on_drift(config, actions="choice", *, agents=False):
    config.environment(TwoDrifts if agents else Drift, env_config={"actions": actions})
    config.env_runners(num_env_runners=0).debugging(seed=0)
    config.reporting(min_time_s_per_iteration=0)
    model = {"fcnet_hiddens": [8], "head_fcnet_hiddens": [], "fusionnet_hiddens": [8]}
    if agents:
        config.multi_agent(policies={"even", "odd"}, policy_mapping_fn=module_for)
    return config.rl_module(model_config=model)


def seed_all(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)


def assert_alike(ours, rllibs, tolerance=1e-5):
    """Compares nested arrays, tensors and numbers, and the types of the tensors too."""
    ours, rllibs = (dict(tree.flatten_with_path(nested)) for nested in (ours, rllibs))
    assert ours.keys() == rllibs.keys()
    for path, expected in rllibs.items():
        if isinstance(expected, torch.Tensor):
            torch.testing.assert_close(
                ours[path],
                expected,
                rtol=tolerance * 10,
                atol=tolerance,
                msg=lambda m, p=path: f"{p}: {m}",
            )
        elif isinstance(expected, str | None):
            assert ours[path] == expected, path
        else:
            np.testing.assert_allclose(
                ours[path], expected, tolerance * 10, tolerance, err_msg=str(path)
            )
