"""Runs whose environment, network and Learner sleep, so that the split of their time is known.

It is also uploaded as a code package, so it imports nothing of rlweb's.
"""

import json
import math
import time
from collections import Counter
from pathlib import Path

from gymnasium.envs.classic_control import CartPoleEnv
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import make_multi_agent

STEP_S, PASS_S, UPDATE_S = 0.004, 0.002, 0.1


def sleep(notes, activity, seconds):
    began = time.monotonic()
    time.sleep(seconds)
    with Path(notes).open("a") as file:
        file.write(json.dumps([activity, began, time.monotonic()]) + "\n")


def slept(notes, within=math.inf):
    """The seconds of each activity in all processes together, `within` seconds of the first pass.

    Before that pass, a job may have stepped the environment with random actions.
    """
    naps = [json.loads(line) for line in Path(notes).read_text().splitlines()]
    since = next(began for activity, began, _ in naps if activity == "inference")
    until, seconds = since + within, Counter()
    for activity, began, ended in naps:
        seconds[activity] += max(min(ended, until) - max(began, since), 0)
    return seconds


def config_of(notes, name="PPO", *, runners=0, learners=0, agents=False, evaluates=False, slower=1):
    config = {"PPO": PPOConfig, "DQN": DQNConfig, "APPO": APPOConfig, "IMPALA": IMPALAConfig}[
        name
    ]()
    update_s = UPDATE_S / 10 if name == "DQN" else UPDATE_S

    class SlowEnv(CartPoleEnv):
        def __init__(self, env_config=None):
            super().__init__()
            self.activity = (env_config or {}).get("activity", "stepping")

        def step(self, action):
            sleep(notes, self.activity, slower * STEP_S)
            return super().step(action)

    class SlowModule(config.get_default_rl_module_spec().module_class):
        def _forward_exploration(self, batch, **options):
            sleep(notes, "inference", slower * PASS_S)
            return super()._forward_exploration(batch, **options)

    class SlowLearner(config.get_default_learner_class()):
        def before_gradient_based_update(self, **options):
            sleep(notes, "learning", slower * update_s)
            super().before_gradient_based_update(**options)

    spec = config.get_default_rl_module_spec()
    spec.module_class = SlowModule
    config.environment(make_multi_agent(SlowEnv) if agents else SlowEnv)
    config.rl_module(rl_module_spec=spec, model_config={"fcnet_hiddens": [8]})
    config.env_runners(num_env_runners=runners, num_cpus_per_env_runner=0.5)
    config.learners(num_learners=learners, learner_class=SlowLearner).debugging(seed=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    if name == "DQN":
        config.training(num_steps_sampled_before_learning_starts=1)
        config.env_runners(rollout_fragment_length=4)
    else:
        config.training(train_batch_size_per_learner=40, minibatch_size=40, num_epochs=1)
        config.env_runners(rollout_fragment_length=20 if name != "PPO" else "auto")
    if agents:
        config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    if evaluates:
        overrides = {"env_config": {"activity": "evaluation"}, "explore": False}
        config.evaluation(
            evaluation_interval=2,
            evaluation_duration=30,
            evaluation_duration_unit="timesteps",
            evaluation_config=overrides,
        )
    return config
