"""The commands of compose.yaml, as processes on loopback, started and stopped in its order."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

import psutil
import pytest
import requests
import yaml

from rlweb.stack import processes
from tests.faults import truth
from tests.installation import ROOT, Installation, wait_for
from tests.servers import serving

SECRETS = {"POSTGRES_PASSWORD": "password", "RAY_TOKEN": "7" * 64}
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
DEPENDENCIES = {name: service.get("depends_on", {}) for name, service in SERVICES.items()}
ORDER = [name for name in TopologicalSorter(DEPENDENCIES).static_order() if name != "postgres"]
"""SQLite stands in for PostgreSQL."""
IMAGES_COMMAND = json.loads((ROOT / "Dockerfile").read_text().rpartition("CMD")[2])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return str(spare.getsockname()[1])


class Compose:
    def __init__(self, rlweb, environment):
        self.rlweb, self.environment = rlweb, environment
        self.ports = {port: free_port() for port in ("6379", "8000", "8265")}
        rlweb.url = self.here("http://web:8000")

    def here(self, text):
        """Fills in variables, and puts loopback and free ports for the containers' addresses."""
        text = re.sub(r"\$\{(\w+):[-?](.*?)\}", lambda m: SECRETS.get(m[1], m[2]), text)
        text = re.sub(r"0\.0\.0\.0|(?<=//)(redis|ray|web)(?=:)", "127.0.0.1", text)
        return re.sub("|".join(self.ports), lambda port: self.ports[port[0]], text)

    def start(self, name, cleanup):
        service = SERVICES[name]
        default_port = {"redis": ["--port", "6379", "--bind", "0.0.0.0"], "web": ["--port=8000"]}
        words = [*service.get("command", IMAGES_COMMAND), *default_port.get(name, [])]
        if words[0] == "rlweb":
            words[:0] = ["python", "-m"]
        given = {key: self.here(value) for key, value in service.get("environment", {}).items()}
        given.pop("RLWEB_DATABASE_URL", None)
        with (self.rlweb.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                list(map(self.here, words)), env=self.environment | given, stdout=log, stderr=log
            )
        cleanup.callback(processes.kill, [psutil.Process(process.pid)])
        return process

    def is_healthy(self):
        try:
            return self.rlweb.session.get(f"{self.rlweb.url}/healthz", timeout=30).ok
        except requests.RequestException:
            return False

    @contextmanager
    def up(self):
        with ExitStack() as cleanup:
            started = {name: self.start(name, cleanup) for name in ORDER}
            wait_for(self.is_healthy, "every service")
            yield started
            for name in reversed(ORDER):
                grace = SERVICES[name].get("stop_grace_period", "10s")
                family = processes.with_descendants([psutil.Process(started[name].pid)])
                started[name].send_signal(signal.SIGTERM)
                assert started[name].wait(int(grace[:-1]) * {"s": 1, "m": 60}[grace[-1]]) == 0
                processes.kill(family)  # As the end of a container does.


@pytest.mark.ray
@pytest.mark.full
@pytest.mark.needs("redis-server")
def test_nothing_calls_out_and_a_stop_saves_a_checkpoint_to_go_on_from(tmp_path):
    assert SERVICES["ray"]["command"][0] != "ray", "It would call out, so it is not run."
    rlweb, calls = Installation(tmp_path), []

    def note(path, *_):
        calls.append(path)
        return 404, b""

    with serving(note) as outside, tempfile.TemporaryDirectory(dir="/tmp") as temp:
        environment = rlweb.environment | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "TMPDIR": temp,
            "RAY_USAGE_STATS_REPORT_URL": outside,
            **dict.fromkeys(["http_proxy", "HTTP_PROXY"], outside),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1,localhost"),
        }
        compose = Compose(rlweb, environment)
        rlweb.session.headers["Authorization"] = f"Bearer {rlweb.command('token').stdout.strip()}"
        with compose.up():
            before = truth.under_way(rlweb)
            assert [node["problems"] for node in rlweb.probe()["nodes"]] == [[]]
        with compose.up():
            run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, before))
            truth.assert_true(rlweb, run, before, jobs=["stopped", "stopped"])
            assert not any(row["superseded"] for row in rlweb.metrics(run["id"], superseded=True))
    assert calls == []


def test_the_worker_is_stopped_first_and_given_as_long_as_runs_may_take():
    worker = SERVICES["worker"]
    assert "--pause-on-stop" in worker["command"]
    assert set(worker["depends_on"]) == {"web", "ray"}
    assert int(worker["stop_grace_period"].removesuffix("m")) > 10
