"""Stored episodes against the scripts of trainer/envs/scripted.py."""

import itertools
from collections import Counter

import pytest

from tests.builders import RELAY, RELAY_RULES, tiny
from trainer import seeds

pytestmark = pytest.mark.needs("redis-server")

SEED, RUNNERS, ITERATIONS, STEPS_EACH = 3, 2, 12, 10


def true_lengths(shortest):
    """The iteration in which each episode ends, with its length."""
    for runner in range(1, RUNNERS + 1):
        steps = 0
        for number in itertools.count(seeds.derive(SEED, runner, 1, "environments")):
            length = shortest + number % 7
            steps += length
            if steps > ITERATIONS * STEPS_EACH:
                break
            yield -(-steps // STEPS_EACH), length


def train(rlweb, env, top=None):
    batch = RUNNERS * STEPS_EACH
    run = rlweb.train(
        tiny(
            env,
            top=top,
            stop={"iterations": ITERATIONS},
            environment={"env_config": {"length": 25}},
            env_runners={"num_env_runners": RUNNERS, "rollout_fragment_length": STEPS_EACH},
            training={"train_batch_size_per_learner": batch, "minibatch_size": batch},
            reporting={"metrics_num_episodes_for_smoothing": 4},
            debugging={"seed": SEED},
        )
    )
    assert run["state"] == "finished", run["reason"]
    return rlweb.episodes(run["id"]), rlweb.metrics(run["id"])


def summed(episode):
    agents = tuple((a["agent"], a["module"], a["return"], a["steps"]) for a in episode["agents"])
    return episode["iteration"], episode["length"], episode["return"], agents


def test_one_agents_episodes_are_whole_across_chunks_and_runners(rlweb):
    episodes, metrics = train(rlweb, "rlweb/Countdown-v0")
    assert Counter(map(summed, episodes)) == Counter(
        (at, n, n * (n + 1) / 2, (("default_agent", "default_policy", n * (n + 1) / 2, n),))
        for at, n in true_lengths(25)
    )
    for row in metrics:
        latest = [each["return"] for each in episodes if each["iteration"] <= row["iteration"]][-4:]
        assert row.get("return_mean") == (sum(latest) / len(latest) if latest else None)


@pytest.mark.full
def test_agents_that_join_late_or_leave_early_keep_their_module_return_and_steps(rlweb):
    episodes, _ = train(rlweb, RELAY, {"mapping": RELAY_RULES})

    def truth(at, n):
        agents = (
            ("anchor", "sprinter", (n - 7) / 2, n - 8),
            ("pacer", "steady", n * (n + 1) / 2, n),
            ("starter", "sprinter", -5, 5),
        )
        return at, n, sum(paid for _, _, paid, _ in agents), agents

    assert Counter(map(summed, episodes)) == Counter(truth(*each) for each in true_lengths(25))
