"""Trains each preset, or those named, to its stop condition. Its file quotes the result."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from benchmarks.harness import running_rlweb
from tests.installation import ROOT, Installation, preset

CUT_SHORT = {"ppo-pong": {"seconds": 60}}
"""Those that would take hours."""


@contextmanager
def _its_client(rlweb: Installation, pk: int) -> Iterator[None]:
    address = rlweb.wait(pk, lambda run: run["external"])["external"]
    command = [sys.executable, ROOT / "examples/external_cartpole.py", *address.values()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
        try:
            yield
        finally:
            client.kill()


def _record_pendulum(rlweb: Installation) -> None:
    """Records the data set that the offline presets name, as their first lines say."""
    if not rlweb.api("GET", "datasets").json()["results"]:
        teacher = rlweb.train(preset("sac-pendulum", seed=0), timeout=1200, every=1)
        last = max(teacher["checkpoints"], key=lambda checkpoint: checkpoint["iteration"])
        route = f"checkpoints/{last['id']}/dataset-jobs"
        rlweb.job(route, name="pendulum", episodes=50, explore=True)


def trained(rlweb: Installation, spec: dict[str, Any]) -> dict[str, Any]:
    """Trains a preset to its end, with the data set or the client that it needs."""
    if "offline_data" in spec["config"]:
        _record_pendulum(rlweb)
    pk = rlweb.launch(spec)
    with _its_client(rlweb, pk) if "external" in spec else nullcontext():
        return rlweb.wait(pk, timeout=1200, every=1)


def _print_result(rlweb: Installation, slug: str, run: dict[str, Any]) -> None:
    print(f"{slug}: {run['reason']} {run['wall_time']:.0f} s, {run['env_steps']:,} env steps")
    rows = rlweb.metrics(run["id"])
    for name in rows[-1]:
        if name.startswith(("return_mean", "module_return_mean", "self_play/")):
            values = [row[name] for row in rows if name in row]
            print(f"  {name}: from {values[0]:.4g} to {values[-1]:.4g}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slugs", nargs="*")
    parser.add_argument("--seeds", type=int, default=1, help="how many, counted from 0")
    given = parser.parse_args()
    with running_rlweb() as rlweb:
        for slug in given.slugs or sorted(path.stem for path in (ROOT / "examples").glob("*.yaml")):
            for seed in range(given.seeds):
                spec = preset(slug, seed=seed, stop=CUT_SHORT.get(slug))
                _print_result(rlweb, slug, trained(rlweb, spec))


if __name__ == "__main__":
    main()
