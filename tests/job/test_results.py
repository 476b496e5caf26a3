import math

import numpy as np

from trainer.algorithms import ALGORITHMS
from trainer.job.driver import failures
from trainer.job.results import EPISODES_KEY, Finished, Part, Results

PPO = ALGORITHMS["PPO"]


def finished(total, at=0.0, parts=None):
    return Finished(
        f"{total}/{at}", at, 10, False, parts or [Part("a", "default_policy", total, 10)]
    )


def result(number, episodes, **more):
    return {
        "training_iteration": number,
        "num_env_steps_sampled_lifetime": 100.0 * number,
        "env_runners": {EPISODES_KEY: episodes},
        **more,
    }


def test_the_mean_is_over_the_latest_episodes_whenever_they_were_played():
    results = Results(window=3, evaluation_interval=None, algorithm=PPO)
    means = [
        results.events(result(number, played))[-1].metrics.get("return_mean")
        for number, played in enumerate(
            [math.nan, [finished(9, at=2), finished(1, at=1)], [], finished(2), finished(4)],
            start=1,
        )
    ]
    assert means == [None, 5, 5, 4, 5]


def test_a_modules_return_is_the_mean_over_its_agents():
    parts = [Part("a", "shared", 1, 10), Part("b", "shared", 9, 10)]
    played, latest = Results(100, None, PPO).events(result(1, finished(0, parts=parts)))
    assert [part.total_return for part in played.episodes[0].agents] == [1, 9]
    assert (latest.metrics["return_mean"], latest.metrics["module_return_mean/shared"]) == (10, 5)


def test_every_number_of_the_result_is_kept_under_its_joined_name():
    learners = {"m": {"loss": np.float32(2), "kl": math.inf, "name": "text"}}
    metrics = Results(100, None, PPO).events(result(1, [], learners=learners))[-1].metrics
    assert (metrics["learners/m/loss"], metrics["learners/m/kl"]) == (2, math.inf)
    assert "learners/m/name" not in metrics


def test_a_repeated_evaluation_is_reported_once():
    results = Results(100, evaluation_interval=2, algorithm=PPO)
    reported = [
        results.events(result(number, [], evaluation={"env_runners": {EPISODES_KEY: finished(7)}}))
        for number in (2, 3)
    ]
    assert [len(each) for each in reported] == [2, 1]
    assert reported[0][0].episodes[0].evaluation
    assert "return_mean" not in reported[0][-1].metrics


def test_a_failure_is_explained_by_its_first_cause():
    error = RuntimeError("the runner died")
    error.__cause__ = KeyError("goal")
    assert failures.explain(error).reason == "KeyError: 'goal'"
