"""The time to a run's first iteration and to a plan, and what the idle stack holds.

Give it another checkout of rlweb to measure that one's idle stack too.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.harness import listed, seconds_to_first_result
from tests.files import write_files
from tests.installation import ROOT, Installation, preset
from trainer.spec.paths import changed

POLE = """
import gymnasium

def make():
    return gymnasium.make("CartPole-v1")
"""
ROUNDS = 3
ROUNDS_WITH_RUNNERS = 2
IDLE_S = 20
STOCK = preset("ppo-cartpole", seed=0, stop={"iterations": 1})
OWN = changed(STOCK, {"environment.env": "code:pole.make"})
WITH_RUNNERS = changed(STOCK, {"env_runners.num_env_runners": 2})


def to_first_iteration(rlweb: Installation, launch: Callable[[], int]) -> float:
    began = time.monotonic()
    pk = launch()
    assert rlweb.wait(pk, lambda run: run["iteration"], every=0.1)["iteration"]
    taken = time.monotonic() - began
    rlweb.wait(pk)
    time.sleep(1)  # The job's processes exit, and do not slow what is measured next.
    return taken


def to_plan(rlweb: Installation) -> float:
    began = time.monotonic()
    assert "Fits now" in rlweb.command("plan", "-", input=json.dumps(STOCK)).stdout
    return time.monotonic() - began


def time_launches(rlweb: Installation, code: Path) -> None:
    def launch(spec: dict[str, Any]) -> float:
        return to_first_iteration(rlweb, lambda: rlweb.launch(spec))

    def train() -> int:
        return int(rlweb.command("train", "-", "--code", code, input=json.dumps(OWN)).stdout)

    ours, script, script_with_runners = defaultdict(list), [], []
    for _ in range(ROUNDS):
        ours["The preset"].append(launch(STOCK))
        ours["rlweb train --code"].append(to_first_iteration(rlweb, train))
        ours["A package"].append(launch(changed(OWN, {"code.package": code.name})))
        script.append(seconds_to_first_result(STOCK))
    for title, seconds in ours.items():
        compare(title, seconds, "script", script)
    with_runners = []
    for _ in range(ROUNDS_WITH_RUNNERS):
        with_runners.append(launch(WITH_RUNNERS))
        script_with_runners.append(seconds_to_first_result(WITH_RUNNERS))
    compare("Two remote runners", with_runners, "script", script_with_runners)


def compare(title: str, ours: list[float], other: str, theirs: list[float]) -> None:
    print(f"{title}: ratio {median(ours) / median(theirs):.2f}")
    for name, seconds in (("rlweb", ours), (other, theirs)):
        print(f"  {name:<14} {median(seconds):.1f} s ({listed(seconds)})", flush=True)


def idle_use(rlweb: Installation) -> tuple[float, float]:
    """Returns the megabytes (PSS) and the cores that all the processes use, after one run."""
    assert rlweb.train(STOCK)["state"] == "finished"
    time.sleep(5)
    everything = [psutil.Process(rlweb.process.pid), *rlweb.processes()]
    before = {process: sum(process.cpu_times()[:2]) for process in everything}
    time.sleep(IDLE_S)
    alive = [process for process in everything if process.is_running()]
    seconds = sum(sum(process.cpu_times()[:2]) - before[process] for process in alive)
    return sum(process.memory_full_info().pss for process in alive) / 1e6, seconds / IDLE_S


def installation_of(checkout: Path, folder: Path) -> Installation:
    folder.mkdir()
    rlweb = Installation(folder, program=(sys.executable, checkout / "manage.py"))
    rlweb.environment["PYTHONPATH"] = str(checkout)
    return rlweb


def main() -> None:
    filler = {f"lib/part_{n}.py": f"def part_{n}(x):\n    return x\n" * 300 for n in range(200)}
    files = {"pole.py": POLE, "weights.bin": bytes(10_000_000), **filler}
    with tempfile.TemporaryDirectory() as folder:
        with installation_of(ROOT, Path(folder, "this")) as rlweb:
            memory, cores = idle_use(rlweb.start(cpus=3))
            print(f"Idle: {memory:,.0f} MB, {cores:.3f} cores", flush=True)
            time_launches(rlweb, write_files(Path(folder, "pole"), files))
            asking = [to_plan(rlweb) for _ in range(3)]
        compare("rlweb plan", asking, "with no server", [to_plan(rlweb) for _ in range(2)])
        for checkout in sys.argv[1:2]:
            with installation_of(Path(checkout).resolve(), Path(folder, "other")) as other:
                its_memory, its_cores = idle_use(other.start(cpus=3))
            print(f"Idle, {checkout}: {its_memory:,.0f} MB, {its_cores:.3f} cores")
            print(f"  ratios {memory / its_memory:.2f} and {cores / its_cores:.2f}")


if __name__ == "__main__":
    main()
