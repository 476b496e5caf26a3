"""Starts a case on rlweb, on plain RLlib or on Stable-Baselines3, and times such sides in turn."""

import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Listener
from pathlib import Path

from benchmarks.training import turns
from tests.installation import Installation, with_own_ray

Side = Callable[[str], object]
"""Trains in its turns, which it is given at an address."""

HERE = Path(__file__).parent
SCRIPT = HERE / "with_rllib.py"


def under_rlweb(rlweb: Installation, case: str, *options: str) -> Side:
    def train(address: str) -> None:
        done = rlweb.command("run", SCRIPT, "--code", HERE, "--wait", *options, "--", case, address)
        assert done.returncode == 0, done.stdout + done.stderr

    return train


def alone(case: str) -> Side:
    return lambda address: with_own_ray([str(SCRIPT)], case, address)


def with_sb3(python: str, case: str) -> Side:
    return lambda address: subprocess.check_call([python, HERE / "with_sb3.py", case, address])


def measure(sides: dict[str, Side], seconds: float) -> dict[str, float]:
    """Returns each side's env steps per second, over that many seconds of its own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ThreadPoolExecutor() as pool:
        listeners = {name: Listener(f"{folder}/{index}") for index, name in enumerate(sides)}
        for name, side in sides.items():
            # A side that fails then prints its error.
            pool.submit(side, listeners[name].address).add_done_callback(lambda done: done.result())
        found = turns.speeds({name: one.accept() for name, one in listeners.items()}, seconds)
        for listener in listeners.values():
            listener.close()
    return found
