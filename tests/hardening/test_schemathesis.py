import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.builders import RELAY, RELAY_RULES, tiny
from tests.files import zipped
from tests.installation import Installation, wait_for
from tests.media.builders import logging_code
from tests.outputs.builders import writing_spec

CHECKS = ["not_a_server_error"]
CHECKS += [f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")]
KNOWN = """
[dictionaries]
ids = {values = [1, 2, 3, 4, 5, 6, 7, 8]}
first = {values = [1]}
parts = {values = ["trace", "video"]}

[parameters]
"path.id" = {dictionary = "ids", probability = 0.8}
"path.checkpoint" = {dictionary = "first", probability = 0.8}
"path.part" = {dictionary = "parts", probability = 0.8}
"""
"""So that most requests are about something that exists."""


def suspend_worker(rlweb):
    """Holds the write lock meanwhile. A worker that stopped with it would block every request."""
    worker = rlweb.processes("celery")
    with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3", timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")
        for process in worker:
            process.suspend()
        wait_for(lambda: {p.status() for p in worker} == {psutil.STATUS_STOPPED}, "it to stop")
    return worker


@pytest.mark.ray
@pytest.mark.stress
@pytest.mark.full
def test_no_request_gets_a_server_error_or_a_reply_outside_the_schema(tmp_path):
    with Installation(tmp_path) as rlweb:
        rlweb.start()
        data = tiny(RELAY, top={"mapping": RELAY_RULES})
        run = rlweb.train(data)
        route = f"checkpoints/{run['checkpoints'][-1]['id']}"
        for use in ("evaluations", "recordings"):
            assert rlweb.job(f"{route}/{use}", episodes=1)["state"] == "finished"
        assert rlweb.train(writing_spec(rlweb))["state"] == "finished"
        assert rlweb.train(tiny(top={"code": logging_code(rlweb)}))["state"] == "finished"
        assert rlweb.api("POST", "packages/1", data=zipped({"a.py": b""})).ok
        assert rlweb.api("POST", "presets", json=data).ok
        assert rlweb.job(f"{route}/exports", module="steady")["state"] == "finished"
        # Whatever it launches from here on stays queued, so that it has the two cores to itself.
        worker = suspend_worker(rlweb)
        try:
            assert rlweb.api("POST", "sweeps", json=data | {"seeds": 2}).ok
            assert rlweb.api("POST", "checks", json=data).ok
            assert rlweb.api("POST", f"{route}/servers", json={"module": "steady"}).ok
            (tmp_path / "schemathesis.toml").write_text(KNOWN)
            for methods in (["--exclude-method=DELETE"], ["--include-method=DELETE"]):
                done = subprocess.run(
                    [
                        Path(sys.executable).with_name("schemathesis"),
                        *("run", f"{rlweb.url}/api/v1/schema?format=json", *methods),
                        *("--header", f"Authorization: Bearer {rlweb.token}"),
                        *("--checks", ",".join(CHECKS), "--max-examples=25", "--seed=1"),
                        *("--phases=examples,coverage,fuzzing", "--no-color"),
                        "--exclude-operation-id=probes_create",  # Each starts a process on Ray.
                    ],
                    cwd=tmp_path,
                    capture_output=True,
                    text=True,
                    timeout=900,
                )
                print(done.stdout[-30_000:])
                assert done.returncode == 0, done.stderr
        finally:
            for process in worker:
                process.resume()
