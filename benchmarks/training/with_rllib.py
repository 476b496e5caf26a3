"""Trains a case with RLlib whenever it has its turn.

It knows nothing of rlweb, and is run both by itself and by `rlweb run`.
"""

import json
import sys
from typing import Any

import gymnasium
import ray
import torch
import turns
from cases import CASES, WARM_UP, Case
from own_code import CLASSES, Furthest
from ray.rllib.algorithms import AlgorithmConfig, appo, dqn, ppo, sac
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.tune import register_env


def _on_policy(case: Case) -> AlgorithmConfig:
    model = {"fcnet_hiddens": [case.width] * 2, "vf_share_layers": False}
    if case.algorithm == "APPO":
        config = appo.APPOConfig().learners(num_learners=0).env_runners(num_env_runners=1)
        config.training(train_batch_size_per_learner=case.batch).reporting(
            min_time_s_per_iteration=1
        )
        return config.rl_module(model_config=model)
    config = ppo.PPOConfig().env_runners(num_env_runners=0).rl_module(model_config=model)
    return config.training(
        train_batch_size_per_learner=case.envs * case.fragment,
        minibatch_size=case.batch,
        num_epochs=case.epochs,
        lr=0.0003,
        lambda_=0.95,
        use_kl_loss=False,
        grad_clip=0.5,
    )


def _off_policy(case: Case) -> AlgorithmConfig:
    model: dict[str, Any] = {"fcnet_hiddens": [case.width] * 2, "fcnet_activation": "relu"}
    buffer = {"type": "EpisodeReplayBuffer", "capacity": 50_000}
    if case.algorithm == "SAC":
        model |= {"fcnet_hiddens": [case.width], "head_fcnet_hiddens": [case.width]}
        model |= {"fusionnet_hiddens": [], "fusionnet_activation": "relu"}
        config = sac.SACConfig().training(actor_lr=0.0003, replay_buffer_config=buffer)
    elif case.variant == "rainbow":
        config = dqn.DQNConfig().training(n_step=3)
    else:
        config = dqn.DQNConfig().training(
            dueling=False, double_q=False, replay_buffer_config=buffer
        )
    config.training(
        train_batch_size_per_learner=case.batch, num_steps_sampled_before_learning_starts=WARM_UP
    )
    config.reporting(min_time_s_per_iteration=1, min_sample_timesteps_per_iteration=1)
    return config.rl_module(model_config=model)


def _atari(name: str) -> gymnasium.Env:
    game = gymnasium.make(f"ale_py:{name}", frameskip=1, repeat_action_probability=0.0)
    return wrap_atari_for_new_api_stack(game, framestack=4)


def config_of(case: Case) -> AlgorithmConfig:
    config = _on_policy(case) if "PPO" in case.algorithm else _off_policy(case)
    config.environment(case.env).debugging(seed=0)
    config.env_runners(num_envs_per_env_runner=case.envs, rollout_fragment_length=case.fragment)
    if case.variant == "own code":
        module, learner = CLASSES[case.algorithm]
        config.rl_module(rl_module_spec=RLModuleSpec(module_class=module))
        config.learners(learner_class=learner).callbacks(Furthest)
    elif case.variant == "four agents":
        config.environment(make_multi_agent(case.env), env_config={"num_agents": 4})
        config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda i, *_, **__: f"p{i % 2}")
    elif case.variant == "atari":
        register_env("atari", lambda _: _atari(case.env))
        model = {"conv_filters": [[16, 8, 4], [32, 4, 2]], "head_fcnet_hiddens": [case.width]}
        config.environment("atari").rl_module(model_config=model | {"vf_share_layers": True})
    return config


def main() -> None:
    case, address = sys.argv[1:]
    torch.set_num_threads(1)
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    algorithm = config_of(CASES[case]).build_algo()
    turns.serve(address, lambda: algorithm.train()["num_env_steps_sampled_lifetime"], WARM_UP)
    print(f"\n{json.dumps({'iterations': algorithm.iteration})}")
    algorithm.stop()


if __name__ == "__main__":
    main()
