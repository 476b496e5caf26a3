"""Configs that a function builds, with connectors and callbacks of their own."""

import learners
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.multi_agent_env import make_multi_agent


class Tripled(ConnectorV2):
    def __call__(self, *, batch, episodes, **_):
        for episode in self.single_agent_episode_iterator(episodes, False):
            self.add_n_batch_items(
                batch, "rewards", 3 * episode.get_rewards(), len(episode), episode
            )
        return batch


def needs_the_real_environment(*, env, **_):
    return env.envs[0].unwrapped.gravity


def single(learner=None):
    config = PPOConfig().environment("CartPole-v1").rl_module(model_config={"fcnet_hiddens": [32]})
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    config.callbacks(on_episode_end=needs_the_real_environment)
    config.evaluation(evaluation_interval=1, evaluation_num_env_runners=2)
    return config.learners(num_learners=2, learner_class=learner and getattr(learners, learner))


def several():
    config = PPOConfig().environment(make_multi_agent("CartPole-v1"), env_config={"num_agents": 3})
    config.rl_module(model_config={"fcnet_hiddens": [32]})
    return config.multi_agent(
        policies={"p0", "p1", "p2"},
        policy_mapping_fn=lambda agent, *_: f"p{agent}",
        policies_to_train=["p0", "p1"],
    )


def offline():
    return BCConfig().environment("CartPole-v1")
