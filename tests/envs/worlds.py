"""Environments with any spaces, and real env runners and learners for them with no Ray."""

from copy import deepcopy

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from tests.builders import spec
from trainer.envs.agents import agents_in
from trainer.job import wiring
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.validation.checking import check

LENGTH = 5
VECTOR, THREE = Box(-9, 9, (2,)), Discrete(3)
PER_AGENT = [{"agents": "*", "module_per_agent": True}]

making = None
"""What `code:tests.envs.worlds.made` calls."""


def made():
    return making()


class Solo(gymnasium.Env):
    """Pays 1 for each action that is in its space, so the right return is LENGTH."""

    def __init__(self, observations=VECTOR, actions=THREE):
        self.observation_space, self.action_space = deepcopy((observations, actions))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def observe(self):
        return self.observation_space.sample()

    def pay(self, action):
        return float(self.action_space.contains(action))

    def step(self, action):
        self.t += 1
        return self.observe(), self.pay(action), self.t == LENGTH, False, {}


class Team(MultiAgentEnv):
    """Each agent plays a Solo of its own. It has `agents`, and no `possible_agents`."""

    def __init__(self, **solos):
        super().__init__()
        self.solos, self.agents = solos, list(solos)
        self.observation_spaces = {name: solo.observation_space for name, solo in solos.items()}
        self.action_spaces = {name: solo.action_space for name, solo in solos.items()}

    def reset(self, *, seed=None, options=None):
        return _by_column({name: solo.reset(seed=seed) for name, solo in self.solos.items()})

    def step(self, actions):
        outcome = _by_column({name: self.solos[name].step(one) for name, one in actions.items()})
        outcome[2]["__all__"] = all(outcome[2].values())
        return outcome


class Game(ParallelEnv):
    """A Team with PettingZoo's interface."""

    def __init__(self, **solos):
        self.solos, self.possible_agents, self.metadata = solos, list(solos), {}

    def observation_space(self, agent):
        return self.solos[agent].observation_space

    def action_space(self, agent):
        return self.solos[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.solos)
        return _by_column({name: self.solos[name].reset(seed=seed) for name in self.agents})

    def step(self, actions):
        outcome = _by_column({name: self.solos[name].step(one) for name, one in actions.items()})
        self.agents = [name for name in self.agents if not outcome[2][name]]
        return outcome


def _by_column(rows):
    return tuple(
        dict(zip(rows, column, strict=True)) for column in zip(*rows.values(), strict=True)
    )


def spec_for(make, algorithm="PPO", values=None):
    """Returns a spec whose environment comes from `make`, and its agents. `values` is by path."""
    global making
    making = make
    data = check(spec(algorithm)).spec.to_data()
    small = {"rl_module.model_config.fcnet_hiddens": [8]}
    data = changed(
        data, {"environment.env": "code:tests.envs.worlds.made"} | small | (values or {})
    )
    agents = agents_in(make())
    return Spec(data).among(agents), agents


def config_for(make, algorithm="PPO", values=None, seed=0):
    """Raises SpecError as a job would."""
    made_spec, agents = spec_for(make, algorithm, values)
    return wiring.job_config(made_spec, seed, {}, agents)


def runner_for(config, **options):
    from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    kind = MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner
    return kind(config=config, **options)


def learner_for(config, runner):
    module_spec = config.get_multi_rl_module_spec(spaces=runner.get_spaces(), inference_only=False)
    learner = config.learner_class(config=config, module_spec=module_spec)
    learner.build()
    return learner


def losses_of(learner, episodes):
    """Returns each module's loss in one update."""
    results = learner.update(episodes=episodes, timesteps={"num_env_steps_sampled_lifetime": 1})
    return [
        np.float64(found["total_loss"].peek())
        for found in results.values()
        if "total_loss" in found
    ]
