"""One part of a real installation fails under a run."""

import itertools
import json
import signal
import sys
import time
from contextlib import contextmanager, suppress

import celery
import psutil
import pytest
import requests

from rlweb.datafolder import Wiring
from rlweb.stack.processes import is_alive
from tests.builders import tiny
from tests.faults import truth
from tests.files import write_files
from tests.installation import Installation, preset, wait_for
from tests.servers import serving

pytestmark = [pytest.mark.ray, pytest.mark.stress, pytest.mark.needs("redis-server")]


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("faults")) as installation:
        yield installation.start()


@pytest.fixture
def rlweb(installation):
    yield installation
    try:
        truth.assert_nothing_is_left(installation)
    finally:
        for run in installation.api("GET", "runs").json()["results"]:
            installation.api("POST", f"runs/{run['id']}/stop", json={"force": True})


def kill(rlweb, name):
    doomed = wait_for(lambda: rlweb.processes(name), name)
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for(lambda: not any(map(is_alive, doomed)), f"{name} to die")


@contextmanager
def web_server_down(rlweb):
    """`rlweb up` is held still meanwhile, or it would start another at once."""
    rlweb.process.send_signal(signal.SIGSTOP)
    try:
        kill(rlweb, "gunicorn")
        yield
    finally:
        rlweb.process.send_signal(signal.SIGCONT)


def test_the_web_server_is_down_for_30_seconds(rlweb):
    before = truth.under_way(rlweb)
    with web_server_down(rlweb):
        time.sleep(30)
    run = truth.stopped(rlweb, truth.gone_on(rlweb, before, by=30))
    truth.assert_true(rlweb, run, before, jobs=["stopped"])
    assert truth.longest_iteration(rlweb, run) < 5


def test_the_web_server_is_down_as_the_job_ends(rlweb):
    pk = rlweb.launch(truth.known_spec({"iterations": 7}, step_seconds=0.01))
    before = rlweb.wait(pk, lambda run: run["iteration"])
    with web_server_down(rlweb):
        wait_for(lambda: "The job has finished" in rlweb.ray_log(before), "the job to end")
    truth.assert_true(rlweb, run := rlweb.wait(pk), before, jobs=["finished"])
    assert (before["state"], run["reason"]) == ("running", "Reached iteration 7.")


@pytest.mark.parametrize("part", ["rlweb.celery", "redis-server"])
def test_the_worker_or_redis_is_killed_as_a_run_is_launched(rlweb, part):
    before = truth.under_way(rlweb)
    kill(rlweb, part)
    assert rlweb.train(tiny())["state"] == "finished"
    run = truth.stopped(rlweb, truth.gone_on(rlweb, before))
    truth.assert_true(rlweb, run, before, jobs=["stopped"])


@pytest.mark.skipif(sys.platform != "linux", reason="The fork server needs Linux.")
def test_the_fork_server_is_killed_under_a_run(rlweb):
    before = truth.under_way(rlweb)
    forks = rlweb.processes("ray::AlgorithmActor")
    kill(rlweb, "rlweb fork server")
    assert rlweb.train(tiny())["state"] == "finished"
    run = truth.stopped(rlweb, truth.gone_on(rlweb, before))
    truth.assert_true(rlweb, run, before, jobs=["stopped"])
    wait_for(lambda: not any(map(is_alive, forks)), "the run's actor to end")
    wait_for(lambda: rlweb.processes("rlweb fork server"), "another fork server")


@pytest.mark.parametrize(
    "part",
    [
        "-m trainer http",
        "ray::AlgorithmActor",
        "gcs/gcs_server",
        "raylet/raylet",
        pytest.param("rlweb.stack.ray_head", marks=pytest.mark.full),
    ],
)
def test_the_driver_its_actor_or_the_ray_head_is_killed(rlweb, part):
    before = truth.under_way(rlweb)
    doomed = rlweb.processes("ray::AlgorithmActor")
    kill(rlweb, part)
    run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, before))
    truth.assert_true(rlweb, run, before, jobs=["failed", "stopped"])
    assert not any(map(is_alive, doomed))


WITNESS = """
    import os, pathlib, time, gymnasium

    class Witness(gymnasium.Wrapper):
        # Writes down each episode, and the first time that it comes to step 290, waits there.
        def __init__(self, env, folder):
            super().__init__(env)
            self.folder, self.steps = pathlib.Path(folder), 0

        def step(self, action):
            self.steps += 1
            if self.steps == 290 and not (self.folder / "pid").is_symlink():
                (self.folder / "pid").symlink_to(str(os.getpid()))
                time.sleep(600)
            outcome = self.env.step(action)
            if outcome[2]:
                with (self.folder / "lengths").open("a") as lengths:
                    print(int(outcome[1]), file=lengths)
            return outcome
"""


@pytest.mark.full
def test_an_env_runner_is_killed_and_the_episodes_lost_with_it_are_counted(rlweb, tmp_path):
    spec = truth.known_spec(
        {"iterations": 8},
        env_runners={"num_env_runners": 1},
        fault_tolerance={"delay_between_env_runner_restarts_s": 0},
    )
    spec["code"] = {"wrappers": [{"name": "witness.Witness", "args": {"folder": str(tmp_path)}}]}
    spec["diagnosis"] = {"random_baseline": False}  # Its episodes would be written down too.
    code = write_files(tmp_path / "code", {"witness.py": WITNESS})
    pk = int(rlweb.command("train", "-", "--code", code, input=json.dumps(spec)).stdout)
    wait_for((tmp_path / "pid").is_symlink, "the runner to reach its step")
    runner = psutil.Process(int((tmp_path / "pid").readlink().name))
    assert runner in rlweb.processes("EnvRunner")
    runner.kill()

    run = rlweb.wait(pk)
    assert [job["state"] for job in run["jobs"]] == ["finished"], run["reason"]
    assert [row["iteration"] for row in rlweb.metrics(pk)] == list(range(1, 9))
    played = list(map(int, (tmp_path / "lengths").read_text().split()))
    ends = itertools.accumulate(played)
    stored = [length for length, end in zip(played, ends, strict=True) if not 200 < end < 290]
    assert [each["length"] for each in rlweb.episodes(pk)] == stored
    assert (run["runner_restarts"], run["episodes_lost"]) == (1, len(played) - len(stored))
    shown = f"not in the ledger: {run['episodes_lost']} episodes"
    wait_for(lambda: shown in str(rlweb.run(pk)["alerts"]), "the alert")


@pytest.mark.full
def test_the_only_env_runner_of_impala_is_killed(rlweb):
    pk = rlweb.launch(preset("impala-cartpole", stop={}))
    before = rlweb.wait(pk, lambda run: run["episode_count"])
    kill(rlweb, "ray::SingleAgentEnvRunner")
    restarted = rlweb.wait(pk, lambda run: run["runner_restarts"])
    run = truth.stopped(
        rlweb, rlweb.wait(pk, lambda run: run["episode_count"] > restarted["episode_count"])
    )
    assert (len(run["jobs"]), run["env_steps"] > before["env_steps"]) == (1, True)
    assert [row["iteration"] for row in rlweb.metrics(pk)] == list(range(1, run["iteration"] + 1))


@pytest.mark.full
def test_each_task_is_delivered_many_times_to_two_workers(rlweb, settings):
    known = {job["submission_id"] for job in rlweb.ray("/api/jobs/")}
    sender = celery.Celery(broker=rlweb.wiring["broker_url"], set_as_current=False)
    with rlweb.running("worker") as second, sender:
        wait_for(lambda: "celery" in psutil.Process(second.pid).cmdline(), "the second worker")
        pk = rlweb.launch(truth.known_spec({"iterations": 6}))
        for name in [*settings.CELERY_BEAT_SCHEDULE] * 100:
            sender.send_task(name)
        run = rlweb.wait(pk)
        assert second.poll() is None
    truth.assert_true(rlweb, run, run, jobs=["finished"])
    submitted = {job["submission_id"] for job in rlweb.ray("/api/jobs/")} - known
    assert submitted == {run["jobs"][0]["submission_id"]}


@pytest.mark.full
def test_each_batch_comes_early_twice_and_late(rlweb):
    earlier = []

    def meddle(path, headers, body):
        def post(data):
            passed_on = {name: headers[name] for name in ("Authorization", "Content-Type")}
            with requests.Session() as direct:
                direct.trust_env = False
                return direct.post(rlweb.url + path, data, headers=passed_on, timeout=60)

        is_batch = path == "/api/v1/ingest"  # A checkpoint's parts come this way too, as raw bytes.
        if is_batch and (batch := json.loads(body)).get("events"):
            post(json.dumps({"first": batch["first"] + 1, "events": batch["events"][1:]}))
            post(body)
            earlier.append(body)
            post(earlier[len(earlier) // 2])
        reply = post(body)
        return reply.status_code, reply.content

    def send_jobs_to(url):
        Wiring(**rlweb.wiring | {"url": url}).write(rlweb.data)
        kill(rlweb, "rlweb.celery")

    with serving(meddle) as proxy:
        send_jobs_to(proxy)
        try:
            run = rlweb.train(truth.known_spec({"iterations": 10}))
            truth.assert_nothing_is_left(rlweb)
        finally:
            send_jobs_to(rlweb.url)
    assert len(earlier) > 3
    truth.assert_true(rlweb, run, run, jobs=["finished"])
