"""The names that RLlib's releases have given to one result."""

import json

import pytest

from trainer.conversion.files import convert
from trainer.conversion.trials import Trial


def test_the_sample_of_spring_2024_has_its_returns(samples):
    rows = [row.metrics for row in Trial(samples / "faults/spring-2024-names").iterations()]
    assert [(row["return_mean"], row["evaluation_return_mean"]) for row in rows] == [(3, 4), (6, 8)]


@pytest.mark.parametrize("file", ["result.json", "progress.csv"])
@pytest.mark.parametrize(
    ("group", "evaluation", "mean", "by_module", "steps"),
    [
        ("", "evaluation/", "reward", "policy_reward_mean", "info/num_steps_sampled"),
        ("", "evaluation/", "reward", "policy_reward_mean", "timesteps_total"),
        ("sampler_results/", "evaluation/", "reward", "policy_reward_mean", "counters/{}"),
        ("sampler_results/", "evaluation_results/", "reward", "policy_reward_mean", "info/{}"),
        ("env_runner_results/", "evaluation_results/", "return", "policy_reward_mean", "{}"),
        ("env_runner_results/", "evaluation/", "return", "{}", "env_runner_results/{}_lifetime"),
        ("env_runners/", "evaluation/", "return", "{}", "env_runners/{}_lifetime"),
    ],
)
def test_each_spelling_gives_the_same_metrics(
    tmp_path, file, group, evaluation, mean, by_module, steps
):
    logged = {
        "training_iteration": 1,
        f"{group}episode_{mean}_mean": 3,
        f"{group}episode_len_mean": 9,
        f"{group}{by_module.format('module_episode_returns_mean')}/prey": 2,
        f"{evaluation}{group}episode_{mean}_mean": 4,
        steps.format("num_env_steps_sampled"): 512,
    }
    table = f"{','.join(logged)}\n{','.join(map(str, logged.values()))}"
    (tmp_path / file).write_text((json.dumps(logged) if file == "result.json" else table) + "\n")
    (row,) = (trial := Trial(tmp_path)).iterations()
    ours = {"return_mean": 3, "length_mean": 9, "evaluation_return_mean": 4}
    assert row.metrics == logged | ours | {"module_return_mean/prey": 2}
    assert (row.env_steps, trial.notes) == (512, [])


def test_results_with_no_known_return_get_a_note(tmp_path):
    (tmp_path / "result.json").write_text('{"training_iteration": 1, "score": 3}\n')
    list((trial := Trial(tmp_path)).iterations())
    assert "return_mean is empty" in trial.notes[0]


@pytest.mark.parametrize(
    ("key", "metric"),
    [
        ("evaluation_results/env_runner_results/episode_return_mean", "evaluation_return_mean"),
        ("evaluation/sampler_results/episode_reward_mean", "evaluation_return_mean"),
        ("learner_results/default_policy/entropy", "learners/default_policy/entropy"),
        ("env_runner_results/episode_return_max", "env_runners/episode_return_max"),
    ],
)
def test_a_stop_condition_under_a_former_name_gets_todays(key, metric):
    (converted,) = convert(f"stop: {{{key}: 5}}", "PPO", "CartPole-v1")
    assert converted.spec["stop"] == {"metric": {"name": metric, "at_least": 5}}
