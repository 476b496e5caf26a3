"""A real Ray cluster loses its worker node, the only one with a `sim`, and gets it back."""

import os
import re
import tempfile
from types import SimpleNamespace

import pytest

from tests.builders import tiny
from tests.faults import truth
from tests.faults.hosts import HEAD, LISTEN, ON_THE_CLUSTER, hosts, node_count
from tests.installation import Installation, wait_for
from tests.live.test_tune import Script
from tests.outputs.builders import texts_of, writing_spec

pytestmark = [
    pytest.mark.ray,
    pytest.mark.stress,
    pytest.mark.full,
    pytest.mark.needs("redis-server", "ip", "unshare"),
]

RAYS_WORDS = "scheduler says INFEASIBLE|No available node types"
ON_THE_WORKER = {"resources": {"custom_resources_for_main_process": {"sim": 1}}}


@pytest.fixture
def lab(tmp_path):
    if os.geteuid():
        pytest.skip("Network namespaces take root")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as temp,
        hosts() as network,
        Installation(tmp_path) as rlweb,
    ):
        network.move_to("server")
        head = ["--head", f"--dashboard-host={HEAD}", f"--temp-dir={temp}"]
        network.start_ray("head", [tmp_path, temp], "--num-cpus=1", *head)
        wait_for(node_count, "the head")

        def add_worker():
            joining = ["--num-cpus=1", '--resources={"sim": 1}', f"--address={HEAD}:6379"]
            kill = network.start_ray("worker", [tmp_path, temp], *joining)
            wait_for(lambda: node_count() == 2, "the worker")
            return kill

        rlweb.environment |= ON_THE_CLUSTER
        yield SimpleNamespace(rlweb=rlweb, add_worker=add_worker)


def test_a_retry_and_a_queued_run_wait_for_a_lost_node_and_let_another_pass(lab):
    kill_worker, rlweb = lab.add_worker(), lab.rlweb.start(*LISTEN)
    before = truth.under_way(rlweb, truth.known_spec(**ON_THE_WORKER))
    queued = rlweb.launch(tiny(**ON_THE_WORKER))
    kill_worker()
    for pk in (before["id"], queued):
        run = rlweb.wait(pk, lambda run: "Waiting for nodes" in run["reason"])
        assert (run["state"], "sim: needs 1, has 0" in run["reason"]) == ("queued", True), run
    assert rlweb.train(tiny())["state"] == "finished"

    lab.add_worker()
    run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, before))
    # A retry that was sent before Ray had missed the node has been stopped, and queued again.
    truth.assert_true(rlweb, run, before, jobs=["failed"] + ["stopped"] * (len(run["jobs"]) - 1))
    assert [job["state"] for job in rlweb.wait(queued)["jobs"]] == ["finished"]


def test_a_run_whose_env_runner_loses_its_node_goes_on_when_another_comes(lab):
    kill_worker, rlweb = lab.add_worker(), lab.rlweb.start(*LISTEN)
    runner = {"num_env_runners": 1, "custom_resources_per_env_runner": {"sim": 1}}
    restart = {"delay_between_env_runner_restarts_s": 0}
    before = truth.under_way(rlweb, truth.known_spec(env_runners=runner, fault_tolerance=restart))
    kill_worker()
    lost = rlweb.wait(before["id"], lambda run: "has gone" in run["reason"])
    lab.add_worker()
    run = rlweb.wait(lost["id"], lambda run: run["env_steps"] > lost["env_steps"] + 500)
    nodes = {node["id"] for node in rlweb.api("GET", "cluster").json()["nodes"]}
    wait_for(lambda: set(rlweb.run(run["id"])["nodes"]) == nodes, "the bundle's new node")
    run = truth.stopped(rlweb, run)
    stored = [row["iteration"] for row in rlweb.metrics(run["id"])]
    assert stored == list(range(1, run["iteration"] + 1))


def test_an_autoscaler_sees_two_jobs_which_say_what_ray_says_and_train_once_a_node_comes(lab):
    lab.rlweb.environment["RLWEB_RAY_AUTOSCALES"] = "1"
    rlweb = lab.rlweb.start(*LISTEN)
    sweep = tiny(top={"seeds": 3, "checkpoints": {"retries": 0}}, **ON_THE_WORKER)
    runs = rlweb.api("POST", "sweeps?anyway=true", json=sweep).json()["runs"]
    for pk in runs[:2]:
        run = rlweb.wait(pk, lambda run: "Waiting for the autoscaler" in run["reason"])
        run = rlweb.wait(pk, lambda run: re.search(RAYS_WORDS, run["reason"]))
        assert ("sim: needs 1, has 0" in run["reason"], run["state"]) == (True, "starting"), run
    assert (len(rlweb.reserved()), rlweb.run(runs[2])["state"]) == (2, "queued")
    lab.add_worker()
    assert [rlweb.wait(pk)["state"] for pk in runs] == ["finished"] * 3


def test_files_come_from_both_nodes_for_a_spec_and_for_a_script(lab, tmp_path):
    lab.add_worker()
    rlweb = lab.rlweb.start(*LISTEN)
    runner = {"num_env_runners": 1, "custom_resources_per_env_runner": {"sim": 1}}
    run = rlweb.train(writing_spec(rlweb, env_runners=runner))
    texts = texts_of(rlweb, f"runs/{run['id']}")
    assert set(texts) == {"steps.csv", "closed.txt", "iterations.csv", "logdir/last.txt"}
    assert len(texts["steps.csv"].split()) == run["env_steps"]

    body = """
    from pathlib import Path
    import ray

    Path("generated.txt").write_text("generated")
    ray.init(runtime_env={"working_dir": "."})
    there = ray.remote(lambda: Path("where.txt").write_text(Path("generated.txt").read_text()))
    ray.get(there.options(resources={"sim": 1}).remote())
    Path("where.txt").write_text("head")

    def trial(_):
        Path("trial.txt").write_text("trial")

    tune.run(tune.with_resources(trial, {"cpu": 1, "sim": 1}), storage_path=STORAGE)
    """
    script = Script(rlweb, tmp_path, body)
    [trial] = script.wait()
    texts = texts_of(rlweb, f"runs/{trial['id']}")
    assert {texts.pop("where.txt"), texts.pop("where (2).txt")} == {"head", "generated"}
    assert texts == {"generated.txt": "generated", "trial.txt": "trial"}
