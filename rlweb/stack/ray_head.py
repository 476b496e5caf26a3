"""Runs the embedded Ray head until it is told to end. It has no Django and no secret of rlweb's."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

import psutil

from trainer import private

_VITAL = ("gcs_server", "raylet")


def environment(runtime: Path, token: str) -> dict[str, str]:
    """The settings under which Ray stays on loopback and calls no one.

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
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--temp-dir", required=True)
    parser.add_argument("--cpus", type=int)
    arguments = parser.parse_args()

    import ray

    private.free_job_agent_port()
    ray.init(
        address="local",
        num_cpus=arguments.cpus,
        include_dashboard=True,
        dashboard_host="127.0.0.1",
        dashboard_port=arguments.port,
        log_to_driver=False,
        _temp_dir=arguments.temp_dir,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    vital = [child for child in psutil.Process().children() if child.name() in _VITAL]
    while all(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in vital):
        time.sleep(1)
    sys.exit("One of Ray's own processes has died.")


if __name__ == "__main__":
    main()
