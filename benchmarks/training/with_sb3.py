"""Trains a case with Stable-Baselines3 for some seconds, and prints its env steps per second."""

import json
import sys
import time

import torch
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
    case, seconds = CASES[sys.argv[1]], float(sys.argv[2])
    torch.set_num_threads(1)
    model = model_of(case).learn(WARM_UP + 100)
    first, began = model.num_timesteps, time.perf_counter()
    while time.perf_counter() - began < seconds:
        model.learn(200, reset_num_timesteps=False)
    speed = (model.num_timesteps - first) / (time.perf_counter() - began)
    print(json.dumps({"steps_per_s": speed}))


if __name__ == "__main__":
    main()
