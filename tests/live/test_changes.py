"""Runs that are changed while they train on a real installation."""

import json

import numpy as np
import pytest

from tests.builders import RELAY, RELAY_RULES, tiny
from tests.external.served import BOX, TWO, external
from tests.installation import wait_for
from tests.live.test_external import address_of, client_of
from tests.live.test_scripts import project

pytestmark = pytest.mark.needs("redis-server")
FULL = pytest.mark.full


def changed(rlweb, pk, **body):
    """Returns the last of the run's changes, once the job has answered it."""
    reply = rlweb.api("PATCH", f"runs/{pk}", json=body)
    assert reply.ok, reply.text
    last = rlweb.wait(pk, lambda run: run["changes"][-1]["state"] != "pending")["changes"][-1]
    assert last["state"] == "applied", last
    return last


def rates(rlweb, pk, module="default_policy"):
    metric = f"learners/{module}/default_optimizer_learning_rate"
    return {row["iteration"]: round(row[metric], 6) for row in rlweb.metrics(pk)}


def test_a_rate_holds_from_the_recorded_iteration_and_a_spent_budget_finishes_the_run(rlweb):
    pk = rlweb.launch(tiny(stop={"iterations": 100_000}))
    rlweb.wait(pk, lambda run: run["iteration"])
    first = changed(rlweb, pk, config={"training": {"lr": 0.002}})
    rlweb.wait(pk, lambda run: run["iteration"] >= first["iteration"])
    lowered = changed(rlweb, pk, stop={"iterations": 1})
    run = rlweb.wait(pk)
    assert (run["state"], run["iteration"]) == ("finished", lowered["iteration"] - 1)
    assert run["checkpoints"][-1]["iteration"] == run["iteration"]
    assert first["env_steps"] == 100 * (first["iteration"] - 1)
    assert rates(rlweb, pk) == {
        number: 5e-5 if number < first["iteration"] else 0.002
        for number in range(1, run["iteration"] + 1)
    }


@FULL
def test_a_rate_holds_after_a_resume_from_before_it(rlweb):
    pk = rlweb.launch(tiny(stop={"iterations": 100_000}))
    rlweb.wait(pk, lambda run: run["iteration"])
    rlweb.api("POST", f"runs/{pk}/checkpoints")
    (early,) = rlweb.wait(pk, lambda run: run["checkpoints"])["checkpoints"]
    changed(rlweb, pk, config={"training": {"lr": 0.002}})
    changed(rlweb, pk, stop={"iterations": 1})
    rlweb.wait(pk)

    following = early["iteration"] + 1
    body = {"checkpoint": early["id"], "stop": {"iterations": following}}
    assert rlweb.api("POST", f"runs/{pk}/resume", json=body).ok
    assert rlweb.wait(pk)["changes"][0]["iteration"] == following
    assert rates(rlweb, pk)[following] == 0.002


@FULL
def test_a_raised_budget_is_trained_out_and_one_module_gets_its_own_rate(rlweb):
    slow = {"min_time_s_per_iteration": 1}
    pk = rlweb.launch(
        tiny(RELAY, stop={"iterations": 8}, top={"mapping": RELAY_RULES}, reporting=slow)
    )
    rlweb.wait(pk, lambda run: run["iteration"])
    config = {
        "rl_module": {"algorithm_config_overrides_per_module": {"steady": {"lr": 0.01}}},
        "evaluation": {"evaluation_interval": 10, "evaluation_duration": 3},
    }
    changed(rlweb, pk, stop={"iterations": 10}, config=config)
    run = rlweb.wait(pk)
    assert (run["reason"], len(run["jobs"])) == ("Reached iteration 10.", 1)
    assert [rates(rlweb, pk, module)[10] for module in ("steady", "sprinter")] == [0.01, 5e-5]
    assert len(rlweb.episodes(pk, evaluation="true")) == 3


@FULL
def test_a_scripts_run_is_changed_in_its_own_loop_and_then_as_a_source(rlweb, tmp_path):
    done = rlweb.command("run", *project(tmp_path), "--", "--iterations", "100000")
    script = f"scripts/{json.loads(done.stdout)['id']}"
    [pk] = wait_for(lambda: rlweb.api("GET", script).json()["runs"], "the script's run")
    rlweb.wait(pk, lambda run: run["iteration"])
    config = {"training": {"lr": 0.002}, "evaluation": {"evaluation_interval": 1}}
    first = changed(rlweb, pk, config=config)["iteration"]
    rlweb.wait(pk, lambda run: run["iteration"] >= first)
    rlweb.api("POST", f"runs/{pk}/stop")
    stopped = rlweb.wait(pk)["iteration"]
    assert [rates(rlweb, pk)[number] for number in (first - 1, first)] == [0.01, 0.002]
    assert rlweb.episodes(pk, evaluation="true")[0]["iteration"] == first
    assert "lr 0.002" in rlweb.api("GET", f"{script}/log").text

    assert rlweb.api("POST", f"runs/{pk}/resume", json={"stop": {}}).ok
    rlweb.wait(pk, lambda run: run["iteration"] > stopped)
    second = changed(rlweb, pk, config={"training": {"lr": None}})["iteration"]
    rlweb.wait(pk, lambda run: run["iteration"] >= second)
    assert [rates(rlweb, pk)[number] for number in (stopped + 1, second)] == [0.002, 0.01]


@FULL
@pytest.mark.parametrize("budget", ["seconds", "iterations"])
def test_an_external_run_serves_with_the_new_epsilon_and_ends_while_it_waits_for_clients(
    rlweb, budget
):
    warming_up = {"epsilon": 1, "num_steps_sampled_before_learning_starts": 10**6}
    data = external("DQN", BOX, TWO, training=warming_up)
    data["config"]["reporting"] = {"min_sample_timesteps_per_iteration": 1}
    pk = rlweb.launch(data | {"stop": {}})
    client = client_of(address_of(rlweb, pk))

    def actions():
        observation, episode = np.zeros(BOX["shape"]), client.start_episode()
        chosen = {int(client.get_action(episode, observation)) for _ in range(60)}
        client.end_episode(episode, observation)
        return chosen

    assert actions() == {0, 1}
    assert rlweb.api("PATCH", f"runs/{pk}", json={"config": {"training": {"epsilon": 0}}}).ok
    rlweb.wait(pk, lambda run: actions() and run["changes"][0]["state"] == "applied")
    assert len(actions()) == 1
    changed(rlweb, pk, stop={budget: 1})
    assert rlweb.wait(pk)["state"] == "finished"
