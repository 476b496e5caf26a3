"""One chatty run, on a Ray that is told that it has two GPUs, and the logs that it leaves."""

import json
import os
import re
from pathlib import Path

import pytest

from rlweb.cluster.client import RayClient
from tests.builders import tiny
from tests.files import write_files
from tests.installation import Installation, wait_for

pytestmark = [pytest.mark.ray, pytest.mark.stress]

CHATTY = """
    import os, random, string, sys, gymnasium

    class Chatty(gymnasium.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 1:  # The main process checks the environment with a single step.
                cards, hashed = os.environ.get("CUDA_VISIBLE_DEVICES"), hash("agent")
                print(f"cards: {cards!r}, hash: {hashed}")
            elif self.steps <= 50:
                print(f"step {self.steps} was taken")
            elif self.steps <= 150:
                # No two lines are alike, so the flood is as large whether or not Ray folds any.
                words = ("".join(random.choices(string.ascii_letters, k=9)) for _ in range(70))
                print("\\n".join(word * 111 for word in words), file=sys.stderr)
            elif self.steps == 190:
                raise ValueError("the simulator broke")
            return self.env.step(action)
"""
ELEVEN_MB = b"x" * 11 * 2**20


@pytest.fixture(scope="module")
def rlweb(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("logs")) as installation:
        installation.environment["RAY_OVERRIDE_RESOURCES"] = '{"GPU": 2}'
        installation.environment.pop("CUDA_VISIBLE_DEVICES", None)
        yield installation.start(cpus=3)


@pytest.fixture(scope="module")
def run(rlweb):
    spec = tiny(stop={"iterations": 8}, env_runners={"num_env_runners": 2})
    spec |= {"code": {"wrappers": [{"name": "chatty.Chatty"}]}, "checkpoints": {"retries": 0}}
    code = write_files(rlweb.folder / "code", {"chatty.py": CHATTY})
    pk = int(rlweb.command("train", "-", "--code", code, input=json.dumps(spec)).stdout)
    return rlweb.wait(pk)


@pytest.fixture(scope="module")
def log(rlweb, run):
    rlweb.session.get(rlweb.link)
    return rlweb.session.get(f"{rlweb.url}/runs/{run['id']}/log.txt").text


def test_a_runners_crash_is_seen_past_the_head_of_the_log(run, log):
    assert (run["state"], "the simulator broke" in run["reason"]) == ("failed", True), run["reason"]
    assert 5_000_000 < len(log) < 12_000_000
    assert "left out here" in log
    assert "The job has failed" in log[-1_000_000:]


def test_similar_lines_of_two_runners_are_all_kept(log):
    steps = sorted(map(int, re.findall(r"\) step (\d+) was taken\n", log)))
    assert steps == sorted([*range(2, 51)] * 2)


def test_actors_with_no_gpu_see_no_card_and_hash_alike(rlweb, log):
    assert rlweb.ray("/api/v0/nodes")["data"]["result"]["result"][0]["resources_total"]["GPU"] == 2
    seen = re.findall(r"cards: (.*), hash: (\S+)", log)
    assert seen == [("''", seen[0][1])] * 3


def test_what_an_ended_job_leaves_on_ray_is_removed(rlweb, run):
    (head,) = rlweb.processes("rlweb.stack.ray_head")
    session = Path(re.search(r"--temp-dir=(\S+)", " ".join(head.cmdline()))[1], "session_latest")
    key = run["jobs"][0]["submission_id"]
    wait_for(lambda: rlweb.ray(f"/api/jobs/{key}")["end_time"], "the job's end")
    ray = RayClient(rlweb.wiring["ray_url"], rlweb.wiring["ray_token"])
    assert key not in ray.log_tail(key, lines=10**6)
    assert ray.log_tail(key, lines=1) == rlweb.ray_log(run).splitlines()[-1]

    logs, copies = session / "logs", session / "runtime_resources" / "working_dir_files"
    wait_for(lambda: not any(map(Path.is_dir, copies.iterdir())), "its code to go", timeout=60)
    driver = rlweb.ray(f"/api/jobs/{key}")["job_id"]
    of_the_job = [*logs.rglob(f"*{key}*"), *logs.glob(f"worker-*-{driver}-*"), *copies.iterdir()]
    assert len(of_the_job) > 4
    in_use = list(logs.glob(f"python-core-driver-*_{head.pid}.log"))
    for path in (*of_the_job, *in_use):
        os.utime(path, (0, 0))
    wait_for(lambda: not any(map(Path.exists, of_the_job)), "its logs to go", timeout=60)
    assert [path.exists() for path in in_use] == [True]
    assert list(copies.iterdir()) == []

    for _ in range(2):
        ray.delete(key)
    assert (ray.submission(key), ray.log_tail(key)) == (None, "")


def test_the_logs_of_running_parts_are_bounded(rlweb):
    (head,) = rlweb.processes("rlweb.stack.ray_head")
    temp = Path(re.search(r"--temp-dir=(\S+)", " ".join(head.cmdline()))[1])
    logs = [rlweb.data / "logs" / "web.log", temp / "session_latest" / "logs" / "raylet.out"]
    for path in logs:
        with path.open("ab") as file:
            file.write(ELEVEN_MB + b"the end")
    wait_for(lambda: all(path.stat().st_size < 2**20 for path in logs), "smaller logs", timeout=60)
    kept = (rlweb.data / "logs" / "web.old.log").read_bytes()
    assert (len(kept), b"the end" in kept) == (10 * 2**20, True)
