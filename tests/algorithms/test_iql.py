"""IQL is checked, trains, resumes and learns."""

import pytest

from tests.algorithms import offline
from tests.algorithms.offline import UPDATES
from tests.settings_in_use.cases import SEVERAL
from trainer.spec.validation.checking import check
from trainer.spec.validation.metrics import can_log

OTHER_VALUES = {
    **dict.fromkeys(
        ("actor_lr", "critic_lr", "value_lr", "gamma", "tau", "beta", "expectile"), 0.3
    ),
    "target_network_update_freq": 1000,
    "twin_q": False,
    "grad_clip": 0.001,
}


def iql(*changes):
    return offline.small("IQL", *changes)


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"environment.env": "CartPole-v1"}, "algorithm"),
        (SEVERAL, "algorithm"),
        ({"training.lr": 0.1}, "training.lr"),
        ({"rl_module.model_config.use_lstm": True}, "rl_module.model_config.use_lstm"),
        ({UPDATES: None}, UPDATES),
        ({"training.beta": 3}, "training.beta"),
        ({"training.expectile": 1}, "training.expectile"),
    ],
)
def test_what_rllib_would_fail_on_or_not_do_is_refused_at_its_field(changes, path):
    assert path in check(iql(changes)).problems.errors


def test_it_trains_and_any_metric_that_it_logs_may_be_a_stop_condition(train):
    outcome, checked = train(iql()), check(iql())
    assert outcome.weights != outcome.first_weights
    assert [n for n in outcome.metrics if not can_log(n, checked.spec, checked.agents)] == []


def test_a_schedule_runs_over_the_steps_that_the_run_counts(train):
    updates, batch, iterations = 4, 16, 2
    to_a_half = [[0, 0.001], [2 * updates * batch * iterations, 0.0]]
    metrics = train(iql({UPDATES: updates, "training.actor_lr": to_a_half})).metrics
    assert metrics["learners/default_policy/policy_learning_rate"] == pytest.approx(0.0005)


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"offline_data.ignore_final_observation": True}, "offline_data.ignore_final_observation"),
        ({"evaluation.offline_evaluation_interval": 1}, "evaluation.offline_evaluation_interval"),
        (
            {UPDATES: None, "learners.num_learners": 1, "training.actor_lr": [[0, 0.1], [9, 0]]},
            UPDATES,
        ),
    ],
)
def test_what_would_misread_or_miscount_the_steps_is_refused(few_steps, changes, path):
    assert list(check(iql(changes), few_steps).problems.errors) == [path]


@pytest.mark.full
def test_it_carries_on_from_its_checkpoint(train):
    first, then = train(iql()), train(iql(), iql())
    assert then.first_weights == first.weights != then.weights
    assert then.metrics["training_iteration"] == 4


@pytest.mark.full
@pytest.mark.parametrize("name", OTHER_VALUES)
def test_each_of_its_own_settings_changes_a_run(train, name):
    assert train(iql({f"training.{name}": OTHER_VALUES[name]})) != train(iql())


@pytest.mark.full
@pytest.mark.ray
def test_its_preset_learns(skilled_steps, tmp_path):
    offline.check_that_the_preset_learns("iql-pendulum", skilled_steps, tmp_path)
