"""Runs a spec on rlweb or as a plain script, and notes when each iteration ended."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlweb.stack import programs, ray_head
from tests.installation import Installation


@dataclass(frozen=True)
class Timing:
    first_result_s: float
    last_result_s: float
    steps_per_s: float
    """From the end of the first iteration to the end of the last."""
    reached: bool


@contextmanager
def running_rlweb() -> Iterator[Installation]:
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as rlweb:
        yield rlweb.start()


@contextmanager
def web_alone() -> Iterator[Installation]:
    """The web server as `rlweb up` starts it, with no worker and no Ray."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        rlweb = Installation(Path(folder))
        rlweb.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        rlweb.session.headers["Authorization"] = f"Bearer {rlweb.command('token').stdout.strip()}"
        options = {"env": rlweb.environment, "pass_fds": [listener.fileno()]}
        with subprocess.Popen(programs.web_command(listener, 1), **options) as rlweb.process:
            try:
                rlweb.api("GET", "runs").raise_for_status()
                yield rlweb
            finally:
                rlweb.process.terminate()


def on_rlweb(rlweb: Installation, spec: dict[str, Any]) -> Timing:
    launched = time.monotonic()
    pk = rlweb.launch(spec)
    rlweb.wait(pk, lambda run: run["iteration"] > 0, every=0.1)
    first = time.monotonic() - launched
    run = rlweb.wait(pk, timeout=1200, every=5)
    assert run["state"] == "finished", run["reason"]
    rows = rlweb.metrics(pk)
    seconds = rows[-1]["wall_time"] - rows[0]["wall_time"]
    steps = rows[-1]["env_steps"] - rows[0]["env_steps"]
    return Timing(first, first + seconds, steps / seconds, "return" in run["reason"])


def as_script(spec: dict[str, Any]) -> Timing:
    """With one torch thread, which is what Ray gives a bundle of one CPU."""
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        environment = ray_head.environment(Path(runtime), "0" * 64) | {"OMP_NUM_THREADS": "1"}
        started = time.monotonic()
        with subprocess.Popen(
            [sys.executable, Path(__file__).with_name("plain.py"), json.dumps(spec), runtime],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as script:
            assert script.stdout
            seen = [(time.monotonic() - started, json.loads(line)) for line in script.stdout]
    assert script.returncode == 0
    (first, earliest), (last, latest) = seen[0], seen[-1]
    steps = latest["env_steps"] - earliest["env_steps"]
    return Timing(first, last, steps / (last - first) if steps else 0.0, latest["reached"])


def listed(values: list[float], digits: int = 1) -> str:
    return ", ".join(f"{value:,.{digits}f}" for value in values)
