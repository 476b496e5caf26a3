"""The measuring in whole runs, which it must leave as they are."""

import logging
import random

import numpy as np
import pytest
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from tests.builders import RELAY, RELAY_RULES, errors_of, spec, tiny
from tests.installation import with_own_ray
from tests.settings_in_use.observing import in_one_process, observe
from trainer.diagnostics import measuring
from trainer.diagnostics.measuring import DiagnosticsOfRun
from trainer.fast.reporting import FastPathOfRun
from trainer.spec.paths import changed
from trainer.spec.validation.checking import check

OFF = {"diagnosis": {"measure": False, "random_baseline": False}}
REPLAY = {
    "training": {
        "num_steps_sampled_before_learning_starts": 20,
        "train_batch_size_per_learner": 256,
    },
    "env_runners": {"num_env_runners": 0, "rollout_fragment_length": 5},
    "reporting": {"min_sample_timesteps_per_iteration": 20, "min_time_s_per_iteration": 0},
    "rl_module": {"model_config": {"fcnet_hiddens": [16], "fusionnet_hiddens": [16]}},
}
SMALL_LSTM = {"fcnet_hiddens": [8], "use_lstm": True, "max_seq_len": 5, "lstm_cell_size": 8}
RUNS = {
    "PPO": tiny("Pendulum-v1"),
    "LSTM": tiny("CartPole-v1", rl_module={"model_config": SMALL_LSTM}),
    "several agents": tiny(RELAY, top={"mapping": RELAY_RULES}),
    "DQN": spec("DQN", **REPLAY),
    "SAC": spec("SAC", "Pendulum-v1", **REPLAY),
    "SAC, slow": spec("SAC", "Pendulum-v1", top={"fast_path": False}, **REPLAY),
}


def outcome_of(data, iterations=2):
    with in_one_process():
        return observe(check(data).valid_spec().to_data(), iterations=iterations)


@pytest.mark.parametrize("name", RUNS)
def test_a_seeded_run_is_the_same_with_and_without_its_diagnosis(name):
    measured, plain = outcome_of(RUNS[name]), outcome_of(RUNS[name] | OFF)
    assert measured == plain
    assert measured.weights != measured.first_weights
    added = {metric.split("/")[-1] for metric in measured.metrics.keys() - plain.metrics.keys()}
    assert added >= {"gradient_norm", "relative_step", "input_max", "reward_max", "return_std"}


class Restless(TorchRLModule, ValueFunctionAPI):
    """Each pass of its changes something that later passes read."""

    def setup(self):
        self.body = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.ReLU())
        self.policy, self.value, self.passes = nn.Linear(16, 2), nn.Linear(16, 1), 0
        self.register_buffer("mean", torch.zeros(4))
        self.rng, self.generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
        self.seen, self.total, self.moments = [], torch.zeros(4), RunningMeanStd(shape=(4,))

    def _forward(self, batch, **_):
        return {"action_dist_inputs": self.policy(self.body.eval()(batch["obs"]))}

    def _forward_train(self, batch, **_):
        if self.model_config.get("is_picky") and type(batch) is dict:
            raise TypeError("Only RLlib's own batch will do.")
        self.passes += 1
        self.mean.lerp_(batch["obs"].mean(0), 0.5)
        noise = torch.randn(4) + np.random.normal() + random.random() + 1 / self.passes
        self.seen.append(len(batch["obs"]))
        self.total += batch["obs"].mean(0)
        self.moments.update(batch["obs"].numpy())
        noise += torch.rand(4, generator=self.generator) + self.rng.random() + 1 / len(self.seen)
        noise += self.total + self.moments.mean.sum()
        return {"action_dist_inputs": self.policy(self.body(batch["obs"] - self.mean + noise))}

    def compute_values(self, batch, embeddings=None):
        return self.value(self.body(batch["obs"]))[:, 0]


def train_restless(*, is_measured, iterations=3, **model_config):
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0).debugging(seed=1)
    config.training(train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
    config.rl_module(rl_module_spec=RLModuleSpec(Restless, model_config=model_config))
    with in_one_process():
        logging.disable(logging.NOTSET)
        algorithm = config.build_algo()
        fast_path = FastPathOfRun(algorithm, is_wanted=True)
        diagnostics, metrics = DiagnosticsOfRun(is_wanted=is_measured), []
        for _ in range(iterations):
            diagnostics.begin_iteration(algorithm)
            algorithm.train()
            metrics.append(diagnostics.metrics(algorithm))
        state = algorithm.learner_group.get_state()["learner"]["rl_module"]["default_policy"]
        (parts,) = fast_path.news()
        algorithm.stop()
    return {name: np.asarray(weights).tolist() for name, weights in state.items()}, parts, metrics


def test_a_module_with_state_and_noise_of_its_own_is_not_disturbed():
    *measured, metrics = train_restless(is_measured=True)
    *plain, _ = train_restless(is_measured=False)
    assert measured == plain
    assert all(row["diagnostics/default_policy/kl"] > 0 for row in metrics)


def test_a_module_that_refuses_the_sample_trains_on_and_is_named_once_for_each_pass(caplog):
    *_, metrics = train_restless(is_measured=True, is_picky=True)
    assert metrics[-1]["diagnostics/default_policy/relative_step"] > 0
    assert "diagnostics/default_policy/kl" not in metrics[-1]
    assert caplog.text.count("rlweb cannot measure all of default_policy") == 1


def test_the_measuring_pauses_to_keep_to_its_cost(monkeypatch):
    monkeypatch.setattr(measuring, "COST", 1e-9)
    *_, metrics = train_restless(is_measured=True, iterations=7)
    assert list(map(bool, metrics)) == [True] * measuring.FIRST_READINGS + [False] * 2


@pytest.mark.full
@pytest.mark.ray
def test_several_learners_are_measured_and_one_that_is_held_up_is_not_waited_for(tmp_path):
    found = with_own_ray(["-m", "tests.diagnostics.remote_learners"], tmp_path / "gate")
    assert found == {"did_not_wait": True}


@pytest.mark.parametrize("name", ["PPO", "SAC", "SAC, slow"])
def test_scaled_rewards_reach_the_learner_and_not_the_returns(name):
    short = {
        "environment.env_config": {"max_episode_steps": 20},
        "diagnosis.random_baseline": False,
    }
    data = changed(RUNS[name], short)
    plain, scaled = (outcome_of(data | more) for more in ({}, {"rewards": {"scale": 0.01}}))
    smallest = "diagnostics/default_policy/reward_min"
    assert scaled.metrics[smallest] == pytest.approx(plain.metrics[smallest] / 100, rel=0.3)
    assert scaled.weights != plain.weights
    assert scaled.metrics["return_mean"] == pytest.approx(plain.metrics["return_mean"], rel=0.3)


def test_rewards_are_not_both_clipped_and_scaled():
    data = spec(top={"rewards": {"scale": 0.1}}, environment={"clip_rewards": True})
    assert "set environment.clip_rewards to false" in errors_of(data)["rewards.scale"]
    dreaming = spec("DreamerV3", top={"rewards": {"scale": 0.1}})
    assert errors_of(dreaming) == {"rewards.scale": "DreamerV3 would not use it."}
