"""A key is filed as making no difference only if it made none."""

import pytest

from trainer.conversion.draft import Level
from trainer.conversion.files import convert
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.validation.checking import check

NEW_STACK = "enable_env_runner_and_connector_v2: true, _model_config: {}"


def converted(text, algorithm="PPO"):
    env = "Pendulum-v1" if algorithm == "SAC" else "CartPole-v1"
    (found,) = convert(f"{{{text}}}", algorithm, env)
    return found.spec, {note.key: note.level for note in found.notes}


def config_of(spec):
    return algorithm_config(check(spec).valid_spec())


def test_no_gae_becomes_lambda_1_unless_the_run_was_on_the_new_stack():
    spec, levels = converted("use_gae: false, lambda: 0.9")
    assert (config_of(spec).lambda_, levels["use_gae"]) == (1, Level.CHANGED)
    spec, levels = converted(f"use_gae: false, lambda: 0.9, {NEW_STACK}")
    assert (config_of(spec).lambda_, levels["use_gae"]) == (0.9, Level.MINOR)


@pytest.mark.parametrize(
    ("algorithm", "key", "value"),
    [
        ("APPO", "use_gae", "false"),
        ("APPO", "use_critic", "false"),
        ("PPO", "use_critic", "false"),
        ("PPO", "framestack", "false"),
        ("PPO", "zero_mean", "false"),
        ("PPO", "synchronize_filters", "false"),
        ("PPO", "update_worker_filter_stats", "false"),
        ("PPO", "sample_async", "true"),
        ("PPO", "worker_cls", "mine.Worker"),
        ("PPO", "my_own_switch", "false"),
        ("IMPALA", "decay", "0"),
        ("DQN", "exploration_final_eps", "0"),
        ("DQN", "worker_side_prioritization", "true"),
        ("DQN", "prioritized_replay_eps", "0"),
    ],
)
def test_a_choice_that_mattered_is_not_minor_for_being_0_or_false(algorithm, key, value):
    assert converted(f"{key}: {value}", algorithm)[1][key] == Level.CHANGED


@pytest.mark.parametrize("text", ["monitor: false", "framestack: true", "eager_tracing: false"])
def test_a_key_that_was_off_or_at_its_default_is_minor(text):
    assert set(converted(text)[1].values()) == {Level.MINOR}


@pytest.mark.parametrize(
    ("text", "checkpoints"),
    [
        ("checkpoint_freq: 10", {"every_iterations": 10}),
        ("checkpoint_freq: 0, checkpoint_at_end: true", None),
        ("max_failures: 0, keep_checkpoints_num: 5", {"retries": 0, "keep_best": 5}),
        ("failure_config: {max_failures: -1}", {"retries": 1000}),
        (
            "checkpoint_score_attr: min-episode_len_mean",
            {"best_metric": "length_mean", "better": "lower"},
        ),
        (
            "checkpoint_config: {checkpoint_frequency: 3, num_to_keep: 4, checkpoint_score_order: "
            "max, checkpoint_score_attribute: evaluation/sampler_results/episode_reward_mean}",
            {"every_iterations": 3, "keep_best": 4, "best_metric": "evaluation_return_mean"},
        ),
    ],
)
def test_tunes_options_for_checkpoints_are_carried_over(text, checkpoints):
    assert (
        check(converted(f"evaluation_interval: 1, {text}")[0]).valid_spec().data.get("checkpoints")
        == checkpoints
    )


@pytest.mark.parametrize(
    ("more", "size"),
    [
        ("", 32),
        ("train_batch_size_per_learner: 256, enable_rl_module_and_learner: false", 32),
        (f"_train_batch_size_per_learner: 256, {NEW_STACK}", 256),
    ],
)
def test_sac_gets_the_batch_that_it_trained_on(more, size):
    spec, _ = converted(f"train_batch_size: 32, {more}", "SAC")
    assert config_of(spec).total_train_batch_size == size


def test_dqn_keeps_exploring_in_evaluation_if_it_was_told_to():
    spec, _ = converted("explore: true, evaluation_config: {explore: true}", "DQN")
    assert config_of(spec).get_evaluation_config_object().explore is True
