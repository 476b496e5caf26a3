import json
import shlex
import sys

import pytest

from tests import recordings
from tests.builders import tiny
from tests.installation import wait_for
from trainer.algorithms import ALGORITHMS
from trainer.spec.paths import spec_from

pytestmark = pytest.mark.needs("redis-server")


@pytest.mark.full
def test_each_actor_is_in_the_bundle_that_was_planned_for_it(rlweb):
    run = rlweb.train(
        tiny(
            stop={"iterations": 1},
            env_runners={"num_env_runners": 1},
            learners={"num_learners": 1},
            evaluation={"evaluation_num_env_runners": 1, "evaluation_interval": 1},
        ),
        timeout=400,
    )
    assert run["state"] == "finished", run["reason"]
    roles = ["main process", "env runner 1", "evaluation runner 1", "learner 1"]
    assert [each["role"] for each in run["bundles"]] == roles
    assert run["actors"] == [
        each | {"bundle": index, "node": run["nodes"][index]}
        for index, each in enumerate(run["bundles"])
    ]
    assert run["effective_config"]["training"]["minibatch_size"] == 50
    assert run["versions"].keys() == {"python", "ray", "torch", "gymnasium"}


THEIRS = """
import ray, time
ray.init()
group = ray.util.placement_group([{"CPU": 1}], name="reserved")
actor = ray.remote(num_cpus=1)(type("Scraper", (), {})).remote()
ray.get(ray.remote(num_cpus=1)(lambda: time.sleep(900)).options(name="crunch").remote())
"""


@pytest.mark.full
def test_an_offline_run_waits_for_a_cpu_outside_its_bundle_that_others_hold(rlweb, tmp_path):
    entrypoint = shlex.join([sys.executable, "-c", THEIRS])
    theirs = rlweb.ray("/api/jobs/", "POST", json={"entrypoint": entrypoint})["submission_id"]

    def held():
        return {(h["part"], h["run"]) for h in rlweb.api("GET", "cluster").json()["holdings"]}

    try:
        wait_for(lambda: held() == {("reserved", None), ("Scraper", None), ("crunch", None)}, "it")
        rlweb.command("dataset", "demos", recordings.write_steps(tmp_path / "demos.parquet"))
        values = ALGORITHMS["BC"].start | {
            "algorithm": "BC",
            "environment.env": "CartPole-v1",
            "offline_data.input_": "demos",
            "training.lr": 0.003,
            "rl_module.model_config.fcnet_hiddens": [64, 64],
            "evaluation.evaluation_config": {"explore": False},
            "evaluation.evaluation_duration": 3,
            "reporting.metrics_num_episodes_for_smoothing": 3,
            "stop.return": 150,
            "stop.iterations": 30,
        }
        pk = rlweb.launch(spec_from(values))
        waiting = rlweb.wait(pk, lambda run: run["reason"])
        assert waiting["state"] == "queued"
        assert "CPU: needs 2, has 1 (1 for Ray Data" in waiting["reason"]
        assert rlweb.ray(f"/api/jobs/{theirs}")["status"] == "RUNNING"
    finally:
        rlweb.ray(f"/api/jobs/{theirs}/stop", "POST")
    run = rlweb.wait(pk, timeout=400)
    assert run["return_mean"] >= 150, run["reason"]
    assert run["env_steps"] == pytest.approx(run["iteration"] * 20 * 256, rel=0.2)
    wait_for(lambda: not held(), "the cluster to show as idle, though Ray Data's actors stay")


@pytest.mark.full
def test_a_converted_config_from_a_book_trains_to_its_own_stop_condition(rlweb, samples):
    done = rlweb.command("convert", samples / "configs/ppo-cartpole-book.yml", "--json")
    run = rlweb.train(json.loads(done.stdout)["specs"][0], timeout=900, every=1)
    assert run["reason"] == "Reached a mean return of 150."
