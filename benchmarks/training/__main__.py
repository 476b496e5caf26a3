"""Training speed on one thread: rlweb, plain RLlib and Stable-Baselines3, in turn.

Give a Python that has Stable-Baselines3, and then the names of cases if not all are wanted.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Listener
from pathlib import Path

from benchmarks.harness import running_rlweb
from benchmarks.training import turns
from benchmarks.training.cases import CASES, MATCHED
from tests.installation import Installation, with_own_ray

HERE = Path(__file__).parent
SCRIPT = HERE / "with_rllib.py"
SECONDS = 8


def measure(sides: dict[str, Callable[[str], object]], seconds: float) -> dict[str, float]:
    """Starts each side with an address to report to, and returns their speeds."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ThreadPoolExecutor() as pool:
        listeners = {name: Listener(f"{folder}/{index}") for index, name in enumerate(sides)}
        running = [pool.submit(start, listeners[name].address) for name, start in sides.items()]
        for side in running:
            side.add_done_callback(lambda done: done.result())  # It then prints its error.
        found = turns.speeds({name: one.accept() for name, one in listeners.items()}, seconds)
        for listener in listeners.values():
            listener.close()
    return found


def under_rlweb(rlweb: Installation, case: str, address: str, *options: str) -> None:
    done = rlweb.command("run", SCRIPT, "--code", HERE, "--wait", *options, "--", case, address)
    assert done.returncode == 0, done.stdout + done.stderr


def speeds_of(rlweb: Installation, python: str, case: str) -> dict[str, float]:
    sides: dict[str, Callable[[str], object]] = {
        "rlweb": lambda address: under_rlweb(rlweb, case, address),
        "RLlib": lambda address: with_own_ray([str(SCRIPT)], case, address),
    }
    if case in MATCHED:
        sides["SB3"] = lambda to: subprocess.check_call([python, HERE / "with_sb3.py", case, to])
    return measure(sides, SECONDS)


def main() -> None:
    python, *cases = sys.argv[1:]
    with running_rlweb() as rlweb:
        for case in cases or CASES:
            speeds = speeds_of(rlweb, python, case)
            ours = speeds.pop("rlweb")
            others = [f"{name} {its:,.1f} ({ours / its:.2f} times)" for name, its in speeds.items()]
            print(f"{case}: rlweb {ours:,.1f}, {', '.join(others)}", flush=True)


if __name__ == "__main__":
    main()
