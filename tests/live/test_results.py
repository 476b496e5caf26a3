"""When a run ends, which of its checkpoints it keeps, and what a resume carries on with."""

from itertools import pairwise

import pytest

from tests.builders import spec, tiny
from tests.external.served import external
from tests.live.test_external import address_of, client_of, play

pytestmark = pytest.mark.needs("redis-server")

SMALL = {"model_config": {"fcnet_hiddens": [8]}}


def test_a_return_stops_a_run_only_once_its_window_is_full(rlweb):
    """Each episode pays over 200, and an iteration has at most five."""
    reporting = {"metrics_num_episodes_for_smoothing": 12}
    run = rlweb.train(tiny(stop={"return": 200, "iterations": 9}, reporting=reporting))
    assert (run["iteration"], run["reason"]) == (3, "Reached a mean return of 200.")
    assert run["best_return"] == run["return_mean"]


def test_each_iteration_of_impala_samples(rlweb):
    """A fragment takes a second, and RLlib would end an iteration at once without it."""
    run = rlweb.train(
        spec(
            "IMPALA",
            "rlweb/Countdown-v0",
            top={"stop": {"iterations": 3}},
            environment={"env_config": {"step_seconds": 0.02}},
            env_runners={"num_env_runners": 1},
            learners={"num_learners": 0},
            reporting={"min_time_s_per_iteration": 0},
            rl_module=SMALL,
        )
    )
    steps = [row["env_steps"] for row in rlweb.metrics(run["id"])]
    assert (run["state"], len(steps)) == ("finished", 3)
    assert all(before < after for before, after in pairwise([0, *steps]))


def test_a_zero_sum_game_is_ranked_by_the_win_rate_against_its_fixed_opponent(rlweb):
    game = {
        "modules": {"rock": {"kind": "fixed", "action": 0}},
        "mapping": [{"agents": "player_0", "module": "main"}, {"agents": "*", "module": "rock"}],
        "checkpoints": {"every_iterations": 1, "keep_best": 1},
    }
    run = rlweb.train(
        tiny(
            "pettingzoo:classic/rps-v2",
            stop={"iterations": 8},
            top=game,
            environment={"env_config": {"max_cycles": 1}},
            training={"train_batch_size_per_learner": 200, "minibatch_size": 50, "lr": 0.01},
            debugging={"seed": 0},
        )
    )
    rates = [row.get("matchups/win_rate") for row in rlweb.metrics(run["id"])]
    assert (run["return_mean"], run.get("zero_sum")) == (0, True)
    assert rates[0] < 0.6 < 0.9 < run["best_win_rate"] == max(rates)
    assert max(each["win_rate"] for each in run["checkpoints"]) == max(rates)


def test_a_resume_learns_at_once_from_the_replay_buffer_that_it_had(rlweb):
    run = rlweb.train(
        spec(
            "DQN",
            "rlweb/Countdown-v0",
            top={"stop": {"iterations": 4}, "checkpoints": {"every_iterations": 1}},
            training={"num_steps_sampled_before_learning_starts": 300},
            reporting={"min_sample_timesteps_per_iteration": 100, "min_time_s_per_iteration": 0},
            rl_module=SMALL,
        )
    )
    pk = run["id"]
    assert rlweb.api("POST", f"runs/{pk}/resume", json={"stop": {"iterations": 5}}).ok
    run, row = rlweb.wait(pk), rlweb.metrics(pk)[-1]
    assert (row["iteration"], "learners/default_policy/total_loss" in row) == (5, True)
    assert row["replay_buffer/num_env_steps_stored"] > 400
    *earlier, latest = (each["replay_buffer_size"] for each in run["checkpoints"])
    assert set(earlier) == {0}
    assert latest > 0


@pytest.mark.full
def test_a_budget_that_ends_before_any_sample_is_a_failure(rlweb):
    run = rlweb.train(
        spec(
            "APPO",
            "rlweb/Countdown-v0",
            top={"stop": {"seconds": 1}},
            environment={"env_config": {"step_seconds": 1}},
            env_runners={"num_env_runners": 1, "rollout_fragment_length": 500},
            learners={"num_learners": 0},
            rl_module=SMALL,
        )
    )
    assert (run["state"], run["iteration"]) == ("failed", 0)
    assert run["reason"].startswith("The budget ran out before any step was sampled.")


@pytest.mark.full
def test_an_external_run_that_is_stopped_keeps_what_its_clients_taught_it(rlweb):
    reporting = {"min_sample_timesteps_per_iteration": 40, "min_time_s_per_iteration": 0}
    pk = rlweb.launch(external("DQN", reporting=reporting))
    play(client_of(address_of(rlweb, pk)), lambda: [0, 0], lambda *_: 1, steps=100)
    rlweb.wait(pk, lambda run: run["iteration"])
    rlweb.api("POST", f"runs/{pk}/stop")
    steps = rlweb.wait(pk)["env_steps"]
    assert rlweb.api("POST", f"runs/{pk}/resume", json={}).ok
    address_of(rlweb, pk)
    said = f"The replay buffer is restored, with {steps} env steps."
    assert steps > 0
    assert said in rlweb.ray_log(rlweb.run(pk))


@pytest.mark.full
def test_impala_does_not_wait_for_ever_for_runners_that_only_crash(rlweb):
    run = rlweb.train(
        spec(
            "IMPALA",
            "rlweb/Countdown-v0",
            environment={"env_config": {"fail_at": 30}},
            fault_tolerance={"delay_between_env_runner_restarts_s": 0},
            reporting={"min_time_s_per_iteration": 0},
            env_runners={"num_env_runners": 1},
            learners={"num_learners": 0},
            rl_module=SMALL,
        )
    )
    assert (run["state"], "scripted failure" in run["reason"]) == ("failed", True)
