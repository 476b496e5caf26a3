"""Updates on the fast path, against RLlib's from the same weights and the same data."""

import copy
import re
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.tune.utils import flatten_dict

from tests.fast import pairs
from tests.fast.pairs import ACTIONS, OBSERVATIONS, on_drift
from trainer.fast.installing import into_learner

pytestmark = pairs.needs_its_ray


class WithPenalty(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, fwd_out, **given):
        penalty = fwd_out["action_dist_inputs"].square().mean()
        self.metrics.log_dict({"own": {"penalty": penalty}}, key=module_id)
        return (
            super().compute_loss_for_module(module_id=module_id, fwd_out=fwd_out, **given) + penalty
        )


class WithAdamW(PPOTorchLearner):
    def configure_optimizers_for_module(self, module_id, config=None):
        params = self.get_parameters(self.module[module_id])
        optimizer = torch.optim.AdamW(params, weight_decay=0.5, betas=(0.8, 0.9))
        self.register_optimizer(
            module_id=module_id, optimizer=optimizer, params=params, lr_or_lr_schedule=0.01
        )


def ppo(actions="choice", *, agents=False, learner=PPOTorchLearner, **training):
    config = on_drift(PPOConfig(), actions, agents=agents).learners(learner_class=learner)
    return config.training(**{"lr": 0.01} | training)


CONFIGS = {
    "ppo": ppo,
    "ppo, continuous": lambda: ppo("vector", grad_clip=0.1, entropy_coeff=0.1, vf_clip_param=0.5),
    "ppo, several choices": lambda: ppo("choices", use_kl_loss=False, lr=[[0, 0.01], [9, 0.001]]),
    "ppo, no critic": lambda: ppo(use_critic=False, grad_clip=0.01, grad_clip_by="value"),
    "ppo, two modules": lambda: ppo(agents=True, entropy_coeff=[[0, 0.1], [9, 0.0]]),
    "ppo, one frozen": lambda: ppo(agents=True).multi_agent(policies_to_train=["even"]),
    "ppo, own loss": lambda: ppo(learner=WithPenalty),
    "ppo, own optimizer": lambda: ppo(learner=WithAdamW),
    "dqn": lambda: on_drift(DQNConfig()).training(lr=0.01, target_network_update_freq=4),
    "dqn, plain": lambda: on_drift(DQNConfig(), agents=True).training(
        lr=0.01,
        dueling=False,
        double_q=False,
        td_error_loss_fn="mse",
        grad_clip=0.1,
        tau=0.3,
        target_network_update_freq=1,
    ),
    "dqn, distributional": lambda: on_drift(DQNConfig()).training(lr=0.01, num_atoms=5),
    "sac": lambda: on_drift(SACConfig(), "vector").training(actor_lr=0.01, alpha_lr=0.01, tau=0.2),
    "sac, one critic": lambda: on_drift(SACConfig(), "vector", agents=True).training(
        twin_q=False, initial_alpha=0.3, grad_clip=0.1, target_entropy=-0.5
    ),
    "sac, discrete": lambda: on_drift(SACConfig()).training(critic_lr=0.01),
}


def learners_of(name):
    return learners_from(CONFIGS[name]())


def learners_from(config):
    built = []
    for _ in range(2):
        pairs.seed_all(0)
        built.append(config.build_learner(env=config.env(config.env_config)))
    return built, into_learner(built[0])


@cache
def kept_learners(name):
    return learners_of(name)[0]


def assert_same_update(learners, step, **data):
    """Updates both from RLlib's state, so that rounding does not build up from test to test."""
    ours, rllibs = learners
    ours.module.set_state(rllibs.module.get_state())
    ours._set_optimizer_state(copy.deepcopy(rllibs._get_optimizer_state()))
    results = []
    for learner in learners:
        pairs.seed_all(step)
        timesteps = {"num_env_steps_sampled_lifetime": 3 * learner._weights_seq_no}
        reduced = learner.update(timesteps=timesteps, **copy.deepcopy(data))
        metrics = flatten_dict(learner.metrics.peek_results(reduced))
        results.append({key: np.squeeze(v) for key, v in metrics.items() if "connector" not in key})
    pairs.assert_alike(*results, tolerance=2e-4)
    states = [learner.get_state(["rl_module", "optimizer"]) for learner in learners]
    pairs.assert_alike(*states, tolerance=2e-4)


@pytest.mark.parametrize("name", [name for name in CONFIGS if "ppo" in name])
@pairs.examples(8)
@given(
    games=pairs.games,
    fragment=st.integers(1, 9),
    minibatch=st.integers(5, 30),
    shuffles=st.booleans(),
)
def test_ppo_has_rllibs_losses_and_next_weights(name, games, fragment, minibatch, shuffles):
    learners, rng = kept_learners(name), np.random.default_rng(0)
    config = learners[0].config
    actions = config.env_config["actions"]

    def outputs():
        size = {"choice": 3, "vector": 4, "choices": 5}[actions]
        inputs = rng.normal(0, 0.3, size).astype(np.float32)
        return {"action_logp": np.float32(-1 - rng.random()), "action_dist_inputs": inputs}

    spaces = (OBSERVATIONS["vector"], ACTIONS[actions])
    games = [(6, "terminated"), *games]
    samples = pairs.chunks_of(
        games, fragment, *spaces, agents=config.is_multi_agent, outputs=outputs
    )
    options = {"minibatch_size": minibatch, "num_epochs": 2, "shuffle_batch_per_epoch": shuffles}
    episodes = [chunk for sample in samples for chunk in sample]
    assert_same_update(learners, fragment, episodes=episodes, **options)


def transitions(config, rows, seed):
    rng, actions = np.random.default_rng(seed), ACTIONS[config.env_config["actions"]]
    actions.seed(seed)
    batch = {
        "obs": rng.normal(size=(rows, 3)),
        "new_obs": rng.normal(size=(rows, 3)),
        "actions": np.array([actions.sample() for _ in range(rows)]),
        "rewards": rng.normal(0, 2, rows),
        "terminateds": rng.random(rows) < 0.3,
        "truncateds": rng.random(rows) < 0.3,
        "weights": rng.random(rows),
        "n_step": rng.integers(1, 4, rows),
    }
    return MultiAgentBatch({module: SampleBatch(batch) for module in config.policies}, rows)


@pytest.mark.parametrize("name", [name for name in CONFIGS if "ppo" not in name])
@pairs.examples(8)
@given(rows=st.integers(2, 40), seed=st.integers(0, 99))
def test_dqn_and_sac_have_rllibs_losses_and_next_weights(name, rows, seed):
    learners = kept_learners(name)
    assert_same_update(learners, seed, batch=transitions(learners[0].config, rows, seed))


def test_double_dqn_on_a_large_batch_has_rllibs_next_weights():
    learners, _ = learners_of("dqn")
    for seed in range(2):
        assert_same_update(learners, seed, batch=transitions(learners[0].config, 4000, seed))


def test_a_gradient_that_is_not_finite_is_treated_as_rllib_treats_it():
    learners, _ = learners_of("dqn")
    for seed in range(3):
        batch = transitions(learners[0].config, 8, seed)
        batch[DEFAULT_MODULE_ID]["weights"][0] = np.inf if seed == 1 else 1
        assert_same_update(learners, seed, batch=batch)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ppo", ""),
        ("dqn", ""),
        ("sac", ""),
        ("ppo, own loss", "WithPenalty has its own compute_loss_for_module."),
        ("dqn, distributional", "The Q values are distributions."),
        ("sac, discrete", "The actions are discrete."),
    ],
)
def test_only_the_losses_step_aside_and_they_say_why(name, reason):
    _, reasons = learners_of(name)
    assert {part: why for part, why in reasons.items() if why} == (
        {"losses": reason} if reason else {}
    )


def test_a_function_that_a_script_puts_into_rllibs_class_is_not_replaced(monkeypatch):
    monkeypatch.setattr(PPOTorchLearner, "compute_loss_for_module", lambda **_: 0)
    assert re.search("its own compute_loss_for_module", learners_of("ppo")[1]["losses"])
