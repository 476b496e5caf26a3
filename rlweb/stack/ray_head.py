"""Runs a Ray head until it is told to end. It reads no setting or secret of rlweb's."""

import argparse
import logging
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import psutil
import requests

from rlweb.stack import logs, processes
from trainer import ray_internals
from trainer.report.sessions import session_for

LOOPBACK = "127.0.0.1"
CHECK_EVERY_S = 10
MAX_UNANSWERED = 6
"""How many checks in a row may go unanswered before a service is replaced.

Ray restarts a module of its dashboard, but not one that dies as it starts.
"""

_log = logging.getLogger(__name__)


def environment(runtime: Path, token: str) -> dict[str, str]:
    """Returns the variables under which Ray stays on loopback and calls no outside host.

    Unless its HOME holds a bootstrap config, Ray asks cloud metadata addresses where it is, even
    with usage statistics off. And unlike `ray.init`, `ray start` reports that they are off.
    """
    home = runtime / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    (home / "token").write_text(token)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RLWEB_", "DJANGO_", "RAY_ADDRESS", "RAY_API_SERVER", "RAY_AUTH"))
    }
    return inherited | {
        "HOME": str(home),
        "TMPDIR": str(runtime),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(home / "token"),
        "RAY_COLOR_PREFIX": "0",
        # Each job has a copy of its code to itself, so there is no use in keeping one.
        "RAY_RUNTIME_ENV_WORKING_DIR_CACHE_SIZE_GB": "0",
    }


class Service:
    """A process of Ray's that holds no state, and so can be replaced while jobs go on."""

    def __init__(
        self, name: str, process: psutil.Process, answers: Callable[[], bool] = lambda: True
    ) -> None:
        self.process = process
        self._name = name
        self._answers = answers
        self._command = process.cmdline()
        self._environment = process.environ()
        self._family = processes.with_descendants([process])
        self._unanswered = 0

    def check(self) -> None:
        self._family = processes.with_descendants(self._family)
        self._unanswered = 0 if self._answers() else self._unanswered + 1

    def replace_if_lost(self) -> None:
        if processes.is_alive(self.process) and self._unanswered < MAX_UNANSWERED:
            return
        _log.warning("Ray's %s is lost, and is being started again.", self._name)
        processes.kill(self._family)
        self.process = psutil.Popen(self._command, env=self._environment)
        self._family = {self.process}
        self._unanswered = 0


def main() -> None:
    parser = argparse.ArgumentParser(description="Set RAY_AUTH_TOKEN, which clients must send.")
    parser.add_argument("--host", default=LOOPBACK, help="where the Jobs API listens")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--temp-dir", type=Path, default=Path(tempfile.gettempdir(), "ray"))
    parser.add_argument("--cpus", type=int)
    arguments = parser.parse_args()
    if not (token := os.environ.get("RAY_AUTH_TOKEN", "").strip()):
        parser.error("RAY_AUTH_TOKEN is not set.")

    arguments.temp_dir.mkdir(mode=0o700, exist_ok=True)
    settings = environment(arguments.temp_dir, token)
    os.environ.clear()
    os.environ.update(settings)
    logs.remove_old_sessions(arguments.temp_dir)
    try:
        _start(arguments.host, arguments.port, arguments.temp_dir, arguments.cpus)
        signal.signal(signal.SIGTERM, lambda *_: _exit(0))
        _watch(f"http://{LOOPBACK}:{arguments.port}", token, arguments.temp_dir)
    except Exception:
        _log.exception("Ray cannot go on.")
        _exit(1)


def _exit(status: int) -> NoReturn:
    """Kills Ray's processes and exits.

    Ray's own handlers would wait for a GCS that may be gone, and miss a replaced service.
    """
    processes.kill(psutil.Process().children())
    os._exit(status)


def _start(host: str, port: int, temp_dir: Path, cpus: int | None) -> None:
    # A job's supervisor reads its cluster's address from this file, which only `ray start` writes.
    # Without it, the job joins any Ray on the machine. Jobs are taken before `ray.init` returns.
    with socket.create_server((LOOPBACK, 0)) as spare:
        gcs_port = spare.getsockname()[1]
    os.environ["RAY_GCS_SERVER_PORT"] = str(gcs_port)
    (temp_dir / "ray_current_cluster").write_text(f"{LOOPBACK}:{gcs_port}")

    import ray  # It reads some of its settings as it is imported.

    ray_internals.free_job_agent_port()
    ray.init(
        address="local",
        num_cpus=cpus,
        include_dashboard=True,
        dashboard_host=host,
        dashboard_port=port,
        log_to_driver=False,
        _temp_dir=str(temp_dir),
    )


def _watch(url: str, token: str, temp_dir: Path) -> NoReturn:
    """Raises once the GCS or the raylet has died. The raylet dies with either of its agents.

    The autoscaler's monitor is not watched, since a single node has no use for it.
    """
    vital = {name: _child(name) for name in ("gcs_server", "raylet")}
    dashboard = Service("dashboard", _child("dashboard.py"), lambda: _answers(url, token))
    log_monitor = Service("log monitor", _child("log_monitor.py"))
    checked_at = time.monotonic()
    while True:
        time.sleep(1)
        for name, process in vital.items():
            if not processes.is_alive(process):
                raise ChildProcessError(f"Its {name} has died.")
        if time.monotonic() - checked_at > CHECK_EVERY_S:
            dashboard.check()
            writers = processes.with_descendants([psutil.Process()]) - {log_monitor.process}
            logs.trim_ray_logs(temp_dir / "session_latest" / "logs", writers)
            checked_at = time.monotonic()
        dashboard.replace_if_lost()
        log_monitor.replace_if_lost()


def _child(program: str) -> psutil.Process:
    for child in filter(processes.is_alive, psutil.Process().children()):
        if program in (Path(word).name for word in child.cmdline()[:3]):
            return child
    raise ChildProcessError(f"Its {program} died as it started.")


def _answers(url: str, token: str) -> bool:
    """Asks each of the two modules of the dashboard that rlweb uses."""
    with session_for(url) as session:
        session.headers["Authorization"] = f"Bearer {token}"
        try:
            return all(
                session.get(url + path, timeout=5).ok for path in ("/api/version", "/api/v0/nodes")
            )
        except requests.RequestException:
            return False


if __name__ == "__main__":
    main()
