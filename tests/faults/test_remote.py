"""rlweb on one host, with a given PostgreSQL and Redis, and a Ray cluster on two others."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress

import onnxruntime
import pytest
import requests

from tests.faults import truth
from tests.faults.hosts import HEAD, LISTEN, ON_THE_CLUSTER, WORKER, hosts, node_count
from tests.installation import Installation, wait_for
from tests.servers import postgres

pytestmark = [
    pytest.mark.ray,
    pytest.mark.stress,
    pytest.mark.full,
    pytest.mark.needs("redis-server", "ip", "unshare", "pg_virtualenv"),
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if os.geteuid():
        pytest.skip("Network namespaces take root")
    folder = tmp_path_factory.mktemp("remote")
    with hosts() as network, ExitStack() as cleanup:
        network.move_to("server")
        temp = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        head = ["--head", f"--dashboard-host={HEAD}", f"--temp-dir={temp}"]
        network.start_ray("head", [folder, temp], "--num-cpus=1", *head)
        wait_for(node_count, "the head")
        network.start_ray("worker", [folder, temp], "--num-cpus=1", f"--address={HEAD}:6379")
        redis = cleanup.enter_context(
            subprocess.Popen(["redis-server", "--save", "", "--logfile", "redis.log"], cwd=folder)
        )
        cleanup.callback(redis.kill)
        rlweb = Installation(folder)
        rlweb.environment |= ON_THE_CLUSTER | {
            "RLWEB_REDIS_URL": "redis://127.0.0.1:6379/0",
            "RLWEB_DATABASE_URL": f"{cleanup.enter_context(postgres())}/postgres",
        }
        wait_for(lambda: node_count() == 2, "the worker")
        yield network, rlweb


def over_both_nodes(stop=None):
    return truth.known_spec(stop, env_runners={"num_env_runners": 1})


def test_a_run_over_two_nodes_loses_its_link_and_is_resumed_and_exported(lab):
    network, rlweb = lab
    with rlweb.start(*LISTEN):
        probed = {node["name"]: node["problems"] for node in rlweb.probe()["nodes"]}
        assert probed == {HEAD: [], WORKER: []}
        before = truth.under_way(rlweb, over_both_nodes())
        assert len({actor["node"] for actor in before["actors"]}) == 2

        network.ip("switch", "link set to-server down")
        time.sleep(30)
        unheard = rlweb.run(before["id"])
        network.ip("switch", "link set to-server up")
        assert unheard["iteration"] < before["iteration"] + 20
        run = truth.stopped(rlweb, truth.gone_on(rlweb, before, by=40))
        truth.assert_true(rlweb, run, before, jobs=["stopped"], runner=1)
        print("The longest iteration, in seconds:", longest := truth.longest_iteration(rlweb, run))
        assert longest < 5

        stop = {"iterations": run["iteration"] + 3}
        assert rlweb.api("POST", f"runs/{run['id']}/resume", json={"stop": stop}).ok
        run = rlweb.wait(run["id"])
        truth.assert_true(rlweb, run, before, jobs=["stopped", "finished"], runner=1)
        export = rlweb.job(f"checkpoints/{run['checkpoints'][-1]['id']}/exports")
        assert export["state"] == "finished", export["reason"]
        model = onnxruntime.InferenceSession(
            rlweb.api("GET", f"exports/{export['id']}/file").content
        )
        assert model.run(None, {"observation": [[0.5]]})[0][0] in (0, 1)
        truth.assert_nothing_is_left(rlweb)


def test_a_run_outlives_rlweb_up_and_two_web_servers_and_two_workers_take_over(lab, tmp_path):
    _, rlweb = lab
    with rlweb.start(*LISTEN):
        before = truth.under_way(rlweb, over_both_nodes())
    with ExitStack() as parts:
        for command in (("web", *LISTEN), ("web", "--port=8001"), ["worker"], ["worker"]):
            parts.enter_context(rlweb.running(*command))
        rlweb.url = "http://127.0.0.1:8001"

        def is_healthy():
            with suppress(requests.ConnectionError):
                return rlweb.session.get(f"{rlweb.url}/healthz").ok

        wait_for(is_healthy, "the parts")
        queued = rlweb.launch(over_both_nodes({"iterations": 2}))
        assert rlweb.command("backup", tmp_path / "live.zip").returncode == 0
        run = truth.stopped(rlweb, truth.gone_on(rlweb, before))
        truth.assert_true(rlweb, run, before, jobs=["stopped"], runner=1)
        assert [job["state"] for job in rlweb.wait(queued)["jobs"]] == ["finished"]

    spare = rlweb.environment["RLWEB_DATABASE_URL"].removesuffix("postgres") + "spare"
    copy = Installation(tmp_path)
    copy.environment["RLWEB_DATABASE_URL"] = spare
    assert "ready to be resumed: 2" in copy.command("restore", tmp_path / "live.zip").stderr
    assert copy.command("export", run["id"]).stdout.count("\n") > before["iteration"]


def test_a_wrong_token_and_no_way_back_each_get_one_message(lab, monkeypatch):
    _, rlweb = lab
    with monkeypatch.context() as patch:
        patch.setitem(rlweb.environment, "RLWEB_RAY_TOKEN", "wrong")
        with rlweb.start(*LISTEN):
            assert rlweb.said().count("does not accept rlweb's token") == 1
    monkeypatch.delitem(rlweb.environment, "RLWEB_URL")
    with rlweb.start():
        assert [node["reaches"] for node in rlweb.probe()["nodes"]] == [False, False]
        run = rlweb.wait(rlweb.launch(truth.known_spec()), lambda run: "RLWEB_URL" in run["reason"])
        assert f"cannot reach rlweb at {rlweb.url}" in run["reason"]
