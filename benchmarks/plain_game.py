"""The baseline with several agents: the config of a downloaded script, which records nothing."""

import runpy
import sys
import time

import ray
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

from trainer.envs import registry


def main() -> None:
    script, temp_dir = sys.argv[1:]
    config = runpy.run_path(script)["config"]
    name = config.env
    if registry.is_game(registry.make(name, {}), "ParallelEnv"):
        register_env(name, lambda given: ParallelPettingZooEnv(registry.make(name, given)))
    ray.init(address="local", include_dashboard=False, log_to_driver=False, _temp_dir=temp_dir)
    algorithm = config.build_algo()
    while True:
        steps = int(algorithm.train()["num_env_steps_sampled_lifetime"])
        print("sampled", steps, time.monotonic(), flush=True)


if __name__ == "__main__":
    main()
