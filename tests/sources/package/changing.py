"""Configs whose callbacks change the environment or the modules as they train."""

import gymnasium
import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole


class Staged(gymnasium.Env):
    """An episode has one step, which pays the stage."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    stage = 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.stage, True, False, {}


def small():
    config = PPOConfig().training(train_batch_size=20, minibatch_size=10, num_epochs=1)
    return config.rl_module(model_config={"fcnet_hiddens": [8]})


def curriculum():
    def advance(*, algorithm, **_):
        stage = algorithm.iteration
        algorithm.env_runner_group.foreach_env_runner(
            lambda runner: setattr(runner.env.unwrapped.envs[0].unwrapped, "stage", stage),
            local_env_runner=False,
        )

    gymnasium.register("Staged-v0", Staged)
    config = small().environment("Staged-v0").env_runners(num_env_runners=1)
    return config.callbacks(on_train_result=advance)


def league():
    def add_rival(*, algorithm, **_):
        spec = RLModuleSpec.from_module(algorithm.get_module("main"))
        algorithm.add_module(f"rival_{algorithm.iteration}", spec)

    config = small().environment(MultiAgentCartPole).env_runners(num_env_runners=0)
    config.multi_agent(policies={"main"}, policy_mapping_fn=lambda *_, **__: "main")
    return config.callbacks(on_train_result=add_rival)
