"""Trains a case with Stable-Baselines3 whenever it has its turn."""

import sys

import torch
import turns
from cases import CASES, WARM_UP, Case
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env


def model_of(case: Case) -> BaseAlgorithm:
    env, width = make_vec_env(case.env, case.envs, seed=0), case.width
    given = {"batch_size": case.batch, "seed": 0, "device": "cpu"}
    given["policy_kwargs"] = {"net_arch": [width, width]}
    if case.algorithm == "PPO":
        return PPO("MlpPolicy", env, n_steps=case.fragment, n_epochs=case.epochs, **given)
    given |= {"train_freq": case.fragment, "learning_starts": WARM_UP, "buffer_size": 50_000}
    if case.algorithm == "DQN":
        exploring = {"exploration_initial_eps": 0.05, "target_update_interval": 500}
        return DQN("MlpPolicy", env, **exploring, **given)
    # RLlib's critic has a layer for the observation beside one for the action, and two after them.
    given["policy_kwargs"] = {"net_arch": {"pi": [width, width], "qf": [2 * width, width, width]}}
    return SAC("MlpPolicy", env, **given)


def main() -> None:
    case, address = sys.argv[1:]
    torch.set_num_threads(1)
    model = model_of(CASES[case])
    steps = 20 if isinstance(model, SAC) else 400
    turns.serve(
        address, lambda: model.learn(steps, reset_num_timesteps=False).num_timesteps, WARM_UP
    )


if __name__ == "__main__":
    main()
