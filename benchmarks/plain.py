"""The baseline: a spec's config, trained by RLlib alone. Prints JSON after each iteration."""

import json
import sys
from collections import deque
from typing import Any

import ray
from ray.rllib.algorithms.ppo import PPOConfig


def log_return(*, episode: Any, prev_episode_chunks: Any, metrics_logger: Any, **_: Any) -> None:
    total = sum(chunk.get_return() for chunk in [*prev_episode_chunks, episode])
    metrics_logger.log_value("returns", total, reduce="item_series")


def main() -> None:
    spec, temp_dir = json.loads(sys.argv[1]), sys.argv[2]
    ray.init(address="local", include_dashboard=False, log_to_driver=False, _temp_dir=temp_dir)
    config = PPOConfig()
    for section, arguments in spec["config"].items():
        getattr(config, section)(**arguments)
    goal = spec["stop"].get("return")
    if goal is not None:
        config.callbacks(on_episode_end=log_return)
    algorithm = config.build_algo()
    latest: deque[float] = deque(maxlen=100)
    while algorithm.iteration < spec["stop"]["iterations"]:
        result = algorithm.train()
        returns = result["env_runners"].get("returns", [])
        latest.extend(returns if isinstance(returns, list) else [returns])
        reached = goal is not None and bool(latest) and sum(latest) / len(latest) >= goal
        steps = int(result["num_env_steps_sampled_lifetime"])
        print(json.dumps({"env_steps": steps, "reached": bool(reached)}), flush=True)
        if reached:
            return


if __name__ == "__main__":
    main()
