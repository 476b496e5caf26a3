"""A user's own Algorithm that is built on none of RLlib's. Its settings are AlgorithmConfig's."""

from trainer.algorithms.adapter import Adapter

ADAPTER = Adapter(
    name="Custom",
    summary="Your own subclass of RLlib's Algorithm.",
    order=1000,
    config_path="ray.rllib.algorithms.algorithm_config.AlgorithmConfig",
    first=("lr", "gamma", "train_batch_size_per_learner"),
    help={
        "rl_module.model_config.fusionnet_hiddens": (
            "Sizes of the layers that join observation and action, if your networks have any."
        )
    },
)
