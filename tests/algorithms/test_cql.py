"""CQL is checked, trains, resumes and learns."""

from dataclasses import replace
from unittest import mock

import pytest

from tests.algorithms import offline
from tests.algorithms.offline import UPDATES
from tests.settings_in_use.cases import SEVERAL
from trainer.algorithms import ALGORITHMS
from trainer.spec.validation.checking import check
from trainer.spec.validation.metrics import can_log

OTHER_VALUES = {
    **dict.fromkeys(("actor_lr", "critic_lr", "alpha_lr", "gamma", "tau", "initial_alpha"), 0.3),
    "bc_iters": 2,
    "temperature": 3,
    "num_actions": 2,
    "min_q_weight": 1,
    "target_entropy": 5,
    "deterministic_backup": False,
    "twin_q": False,
    "grad_clip": 0.001,
}


def cql(*changes):
    return offline.small("CQL", *changes)


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"environment.env": "CartPole-v1"}, "algorithm"),
        (SEVERAL, "algorithm"),
        ({"training.lr": 0.1}, "training.lr"),
        ({"rl_module.model_config.use_lstm": True}, "rl_module.model_config.use_lstm"),
        ({UPDATES: None}, UPDATES),
        ({UPDATES: 1}, UPDATES),
        ({"training.bc_iters": 4}, "training.bc_iters"),
        ({"training.actor_lr": [[0, 0.1], [9, 0.01]]}, "training.actor_lr"),
    ],
)
def test_what_rllib_would_fail_on_or_not_do_is_refused_at_its_field(changes, path):
    assert path in check(cql(changes)).problems.errors


def test_it_trains_and_any_metric_that_it_logs_may_be_a_stop_condition(train):
    outcome, checked = train(cql()), check(cql())
    assert outcome.weights != outcome.first_weights
    assert [n for n in outcome.metrics if not can_log(n, checked.spec, checked.agents)] == []


@pytest.mark.full
def test_it_carries_on_from_its_checkpoint(train):
    first, then = train(cql()), train(cql(), cql())
    assert then.first_weights == first.weights != then.weights
    assert then.metrics["training_iteration"] == 4


@pytest.mark.full
def test_rllib_counts_bc_iters_afresh_in_each_iteration(train):
    """A policy that only copies the data is the same whatever its critics learn."""

    def loss(copying, critic_lr):
        changes = {"training.bc_iters": copying, "training.critic_lr": critic_lr}
        with mock.patch.dict(
            ALGORITHMS, CQL=replace(ALGORITHMS["CQL"], check_settings=lambda _: ())
        ):
            return train(cql(changes)).metrics["learners/default_policy/policy_loss"]

    assert loss(4, 0.1) == loss(4, 0.001)
    assert loss(3, 0.1) != loss(3, 0.001)


@pytest.mark.full
@pytest.mark.parametrize("name", OTHER_VALUES)
def test_each_of_its_own_settings_changes_a_run(train, name):
    assert train(cql({f"training.{name}": OTHER_VALUES[name]})) != train(cql())


@pytest.mark.full
@pytest.mark.ray
def test_its_preset_learns(skilled_steps, tmp_path):
    offline.check_that_the_preset_learns("cql-pendulum", skilled_steps, tmp_path)
