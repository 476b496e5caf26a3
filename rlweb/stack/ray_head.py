"""Runs a Ray head until it is told to end. It reads no setting or secret of rlweb's."""

import argparse
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import psutil
import requests

from rlweb.stack import logs, processes
from trainer.forking import client as fork_client
from trainer.ray_internals import workers
from trainer.report.sessions import session_for

LOOPBACK = "127.0.0.1"
CHECK_EVERY_S = 10
MAX_UNANSWERED = 6
"""How many checks in a row may go unanswered before a service is replaced.

Ray restarts a module of its dashboard, but not one that dies as it starts.
"""
FORK_SERVER_RETRY_S = 60
"""How long a fork server that has failed stays down, as it may while packages are installed."""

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


class ForkServer:
    """The process that jobs' drivers and workers are forked from. They outlive it."""

    def __init__(self, job_variables: dict[str, str]) -> None:
        self._environment = os.environ | job_variables
        self._start()

    def _start(self) -> None:
        command = [sys.executable, "-u", str(Path(fork_client.__file__).with_name("server.py"))]
        self._process = subprocess.Popen(command, env=self._environment)
        self._started_at = time.monotonic()

    def replace_if_lost(self) -> None:
        """Starts it again, unless it has ended well, which means that it cannot serve here."""
        status = self._process.poll()
        if status and (status < 0 or time.monotonic() - self._started_at > FORK_SERVER_RETRY_S):
            _log.warning("The fork server is lost, and is being started again.")
            self._start()


def main() -> None:
    parser = argparse.ArgumentParser(description="Set RAY_AUTH_TOKEN, which clients must send.")
    parser.add_argument("--host", default=LOOPBACK, help="where the Jobs API listens")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--temp-dir", type=Path, default=Path(tempfile.gettempdir(), "ray"))
    parser.add_argument("--cpus", type=int)
    parser.add_argument(
        "--job-variables",
        type=json.loads,
        help="from `rlweb up`: the variables of every job, as JSON, to start the fork server with",
    )
    arguments = parser.parse_args()
    if not (token := os.environ.get("RAY_AUTH_TOKEN", "").strip()):
        parser.error("RAY_AUTH_TOKEN is not set.")

    arguments.temp_dir.mkdir(mode=0o700, exist_ok=True)
    settings = environment(arguments.temp_dir, token)
    os.environ.clear()
    os.environ.update(settings)
    logs.remove_old_sessions(arguments.temp_dir)
    try:
        _announce_address(arguments.temp_dir)
        forks = None
        if arguments.job_variables is not None:
            _leave_out_what_rlweb_does_not_use()
            if sys.platform == "linux":  # macOS's own libraries do not survive a fork.
                workers.start_next_node_with(setup_worker_path=fork_client.__file__)
                forks = ForkServer(arguments.job_variables)
        _start(arguments.host, arguments.port, arguments.temp_dir, arguments.cpus)
        signal.signal(signal.SIGTERM, lambda *_: _exit(0))
        _watch(f"http://{LOOPBACK}:{arguments.port}", token, arguments.temp_dir, forks)
    except Exception:
        _log.exception("Ray cannot go on.")
        _exit(1)


def _exit(status: int) -> NoReturn:
    """Kills Ray's processes and exits.

    Ray's own handlers would wait for a GCS that may be gone, and miss a replaced service.
    """
    processes.kill(psutil.Process().children())
    os._exit(status)


def _announce_address(temp_dir: Path) -> None:
    # A job's supervisor reads its cluster's address from this file, which only `ray start` writes.
    # Without it, the job joins any Ray on the machine. Jobs are taken before `ray.init` returns.
    with socket.create_server((LOOPBACK, 0)) as spare:
        gcs_port = spare.getsockname()[1]
    os.environ["RAY_GCS_SERVER_PORT"] = str(gcs_port)
    (temp_dir / "ray_current_cluster").write_text(f"{LOOPBACK}:{gcs_port}")


def _leave_out_what_rlweb_does_not_use() -> None:
    """Saves memory and CPU in a Ray that serves nothing but rlweb's jobs."""
    # Workers that start ahead have no runtime env, so no job can use them.
    for name in ("enable_worker_prestart", "prestart_worker_first_driver"):
        os.environ.setdefault(f"RAY_{name}", "0")
    os.environ.setdefault("RAY_enable_metrics_collection", "0")
    workers.load_in_next_dashboard(["JobHead", "NodeHead", "StateHead", "EventHead"])


def _start(host: str, port: int, temp_dir: Path, cpus: int | None) -> None:
    import ray  # It reads some of its settings as it is imported.

    # A second head on the job agent's fixed port would start, but take no jobs.
    workers.start_next_node_with(dashboard_agent_listen_port=0)
    ray.init(
        address="local",
        num_cpus=cpus,
        include_dashboard=True,
        dashboard_host=host,
        dashboard_port=port,
        log_to_driver=False,
        _temp_dir=str(temp_dir),
    )


def _watch(url: str, token: str, temp_dir: Path, forks: ForkServer | None) -> NoReturn:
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
            # The workers of a fork server that has died are in this session, but not descendants.
            writers = processes.with_descendants([psutil.Process()])
            writers = (writers | processes.in_session(os.getpid())) - {log_monitor.process}
            logs.trim_ray_logs(temp_dir / "session_latest" / "logs", writers)
            checked_at = time.monotonic()
        dashboard.replace_if_lost()
        log_monitor.replace_if_lost()
        if forks:
            forks.replace_if_lost()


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
