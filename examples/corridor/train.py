"""An ordinary RLlib script, which knows nothing of rlweb."""

import argparse

from corridor import Corridor
from ray.rllib.algorithms.ppo import PPOConfig

parser = argparse.ArgumentParser(description="Teach PPO to walk down a corridor.")
parser.add_argument("--length", type=int, default=10)
parser.add_argument("--iterations", type=int, default=10)
args = parser.parse_args()

config = (
    PPOConfig()
    .environment(Corridor, env_config={"length": args.length})
    .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    .training(lr=0.003, train_batch_size_per_learner=1000, minibatch_size=250, num_epochs=4)
    .rl_module(model_config={"fcnet_hiddens": [32]})
)
algorithm = config.build_algo()
for _ in range(args.iterations):
    result = algorithm.train()
    print(result["training_iteration"], result["env_runners"].get("episode_return_mean"))
algorithm.stop()
