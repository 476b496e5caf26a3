"""One agent, under Tune, with its own Algorithm class, callback and connectors."""

import argparse

import ray
from corridors import Corridor
from ray import tune
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter


class Counting(PPO):
    count = 0

    def training_step(self):
        self.count += 1
        self.metrics.log_value("count", self.count, window=1)
        super().training_step()

    def get_state(self, *args, **kwargs):
        return super().get_state(*args, **kwargs) | {"count": self.count}

    def set_state(self, state):
        super().set_state(state)
        self.count = state["count"]


class Marking(RLlibCallback):
    def on_episode_end(self, *, metrics_logger, **_):
        metrics_logger.log_value("mark", 42)


class Softer(MeanStdFilter):
    pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runners", type=int, default=0)
    parser.add_argument("--own-filter", action="store_true")
    args = parser.parse_args()
    ray.init(num_cpus=64, runtime_env={"env_vars": {"PAY": "3"}})
    assert ray.cluster_resources()["CPU"] < 64
    tune.register_env("corridor", lambda config: Corridor(config))
    normaliser = Softer if args.own_filter else MeanStdFilter
    config = (
        PPOConfig()
        .environment("corridor")
        .callbacks(Marking)
        .env_runners(
            num_env_runners=args.runners,
            env_to_module_connector=lambda *_: [
                FlattenObservations(),
                normaliser(clip_by_value=80),
            ],
        )
        .training(train_batch_size=70, minibatch_size=35, num_epochs=1)
        .training(lr=tune.loguniform(1e-4, 1e-2))
        .rl_module(model_config={"fcnet_hiddens": [8]})
    )
    try:
        tune.Tuner(Counting, param_space=config).fit()
    finally:
        ray.shutdown()
