"""What the benchmarks share: an installation of their own, and a plain script as a baseline."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlweb.stack import programs, ray_head
from tests.installation import Installation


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


def seconds_to_first_result(spec: dict[str, Any]) -> float:
    """Times a plain script, with the one torch thread that Ray gives a bundle of one CPU."""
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
            [seconds] = [
                time.monotonic() - started for line in script.stdout if line == "trained\n"
            ]
    return seconds


def listed(values: list[float], digits: int = 1) -> str:
    return ", ".join(f"{value:,.{digits}f}" for value in values)
