"""Holds the measured shares against runs with a known split, and finds what measuring costs.

With `accuracy` or `cost`, it does only that part.
"""

import sys
import tempfile
import time
import timeit
from collections import defaultdict
from pathlib import Path
from typing import Any

from ray.rllib.utils.metrics.stats import EmaStats

from benchmarks.harness import running_rlweb
from tests.files import zipped
from tests.installation import Installation, preset, wait_for
from tests.settings_in_use.observing import in_one_process
from tests.usage import sleepers
from trainer.diagnostics.usage.meter import UsageMeter
from trainer.diagnostics.usage.stopwatches import Stopwatch, add_up
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment

SECONDS = 20
CASES = [("PPO", 2, 0, False), ("PPO", 0, 1, True), ("APPO", 0, 1, True), ("IMPALA", 2, 0, True)]
"""Each has the algorithm, its remote runners and learners, and whether it has the fast path."""


def accuracy(rlweb: Installation, name: str, runners: int, learners: int, fast: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        notes = str(Path(folder, "notes"))
        args = {"notes": notes, "name": name, "runners": runners, "learners": learners, "slower": 5}
        source = {"function": "sleepers.config_of", "args": args}
        spec = {"source": source, "code": {"package": "sleepers"}, "fast_path": fast}
        pk = rlweb.launch(spec | {"diagnosis": {"measure": False, "random_baseline": False}})

        def measured() -> Any:
            usage = rlweb.api("GET", f"runs/{pk}/usage").json()
            return (usage["seconds"] or 0) > SECONDS and usage

        usage = wait_for(measured, "a measurement", every=2)
        rlweb.api("POST", f"runs/{pk}/stop", json={"force": True})
        rlweb.wait(pk)
        slept = sleepers.slept(notes, usage["seconds"])
    for activity in ("stepping", "inference", "learning"):
        side, count = ("learners", 1) if activity == "learning" else ("runners", runners or 1)
        found = (usage[side] or usage["shares"])[activity]
        known = slept[activity] / count / usage["seconds"]
        print(name, runners, learners, fast, f"{activity}: {known:.1%} slept, {found:.1%} found")


def cost(slug: str, *, fast: bool) -> None:
    """Adds up the meter's own CPU time, and that of its wrappers at their price for each call.

    Two runs, with and without, differ by more than that through noise alone.
    """
    spec, actor = preset(slug) | {"fast_path": fast}, AlgorithmActor()
    actor.setup(Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets={}))
    actor.build([])
    meter_seconds, calls, safely = [], [], UsageMeter._safely

    def timed(*arguments: Any) -> None:
        began = time.thread_time()
        safely(*arguments)
        meter_seconds.append(time.thread_time() - began)

    runner, sample = actor.algorithm.env_runner, actor.algorithm.env_runner.sample
    runner.sample = lambda **options: calls.append(1) or sample(**options)  # type: ignore[func-returns-value]
    actor._usage._safely = timed.__get__(actor._usage)  # type: ignore[method-assign]
    began = time.thread_time()
    while time.thread_time() - began < 5:
        latest: Any = actor.train()[-1]
    total = time.thread_time() - began
    wrapped, timer = Stopwatch().timing(int), EmaStats(is_leaf=True)
    plain_push = _price(lambda: timer.push(1.0))
    add_up(timer, defaultdict(float), "stepping")
    # With the fast path a step costs two additions, which cost less than these hooks.
    per_step = 2 * max(_price(lambda: timer.push(1.0)) - plain_push, 0)
    # A sample, and without the fast path an update, a sync and the replay buffer's timers.
    wrappers = len(calls) * _price(wrapped) * (1 if fast else 6)
    wrappers += latest.env_steps / runner.num_envs * per_step
    print(f"{slug}, fast_path={fast}: {(sum(meter_seconds) + wrappers) / total:.2%}")
    actor.algorithm.stop()


def _price(call: Any) -> float:
    return min(timeit.repeat(call, number=2000, repeat=9, timer=time.thread_time)) / 2000


def main(parts: list[str]) -> None:
    if "cost" in parts:
        with in_one_process():
            for slug in ("ppo-cartpole", "dqn-cartpole"):
                for fast in (True, False):
                    cost(slug, fast=fast)
    if "accuracy" in parts:
        with running_rlweb() as rlweb:
            code = zipped({"sleepers.py": Path(sleepers.__file__).read_bytes()})
            rlweb.api("POST", "packages/sleepers", data=code)
            for case in CASES:
                accuracy(rlweb, *case)


if __name__ == "__main__":
    main(sys.argv[1:] or ["cost", "accuracy"])
