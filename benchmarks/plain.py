"""The baseline of start-up: one iteration of a PPO spec's config, by RLlib alone."""

import json
import sys

import ray
from ray.rllib.algorithms.ppo import PPOConfig


def main() -> None:
    spec, temp_dir = json.loads(sys.argv[1]), sys.argv[2]
    ray.init(address="local", include_dashboard=False, log_to_driver=False, _temp_dir=temp_dir)
    config = PPOConfig()
    for section, arguments in spec["config"].items():
        getattr(config, section)(**arguments)
    config.build_algo().train()
    print("trained", flush=True)


if __name__ == "__main__":
    main()
