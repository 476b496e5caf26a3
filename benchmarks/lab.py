"""Launches sweeps of 1,000 and deletes a run of 2 million episodes, while other runs report."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from statistics import median
from typing import Any

from benchmarks.harness import running_rlweb
from tests.installation import Installation, preset, wait_for
from tests.reporting import Script
from trainer.report import events

EPISODES, PER_ITERATION, REPORTERS, REPEATS = 2_000_000, 2000, 5, 3
_AGENT = events.AgentRecord(agent="a", module="m", total_return=1, steps=1)
EPISODE = events.EpisodeRecord(
    env_steps=1, length=1, total_return=1, evaluation=False, truncated=False, agents=[_AGENT]
)


def iteration(number: int) -> events.Iteration:
    metrics = {"loss": 1.0}
    return events.Iteration(iteration=number, env_steps=number, wall_time=number, metrics=metrics)


def sweep_of(rates: int, seeds: int) -> dict[str, Any]:
    spec = preset("ppo-cartpole", stop={"iterations": 2}) | {"seeds": seeds}
    spec["config"]["training"]["lr"] = {"grid_search": [1e-5 * (n + 1) for n in range(rates)]}
    return spec


@contextmanager
def others_reporting(rlweb: Installation, title: str) -> Iterator[None]:
    """Each of some runs reports twice a second meanwhile. A report that fails raises."""
    scripts = [Script(rlweb, f"reporter {index}") for index in range(REPORTERS)]
    waits, ended = list[float](), threading.Event()

    def report(script: Script) -> None:
        number = 0
        while not ended.wait(0.5):
            number += 1
            played = events.Episodes(iteration=number, episodes=[EPISODE] * 5)
            waits.append(timed(partial(script.send, played, iteration(number)))[0])
        script.send(events.Ended(state="finished"))

    with ThreadPoolExecutor(REPORTERS) as pool:
        reporting = pool.map(report, scripts)
        try:
            yield
        finally:
            ended.set()
        list(reporting)
    print(
        f"{title}: {len(waits):,} reports, none failed, "
        f"median {1000 * median(waits):.0f} ms, longest {1000 * max(waits):.0f} ms",
        flush=True,
    )


def timed(call: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def count(rlweb: Installation, rows: str) -> int:
    with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3", timeout=30)) as database:
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def launch(rlweb: Installation, spec: dict[str, Any]) -> tuple[float, float, float, float]:
    """Returns the seconds of the plan, the launch, until all runs are queued, and until 2 end."""
    planning, plan = timed(lambda: rlweb.api("POST", "plan", json=spec).json())
    assert plan["runs"] == 1000, plan
    began = time.perf_counter()
    launching, sweep = timed(lambda: rlweb.api("POST", "sweeps", json=spec).json())
    route = f"sweeps/{sweep['id']}"
    wait_for(lambda: count(rlweb, "sweeps_trial") == 1000, "the runs to be queued", 600)
    queued = time.perf_counter() - began
    for pk in rlweb.api("GET", route).json()["runs"][:2]:
        assert rlweb.wait(pk, every=1)["state"] == "finished"
    trained = time.perf_counter() - began
    rlweb.api("POST", f"{route}/stop").raise_for_status()
    wait_for(lambda: rlweb.api("DELETE", route).ok, "the sweep to stop", every=1)
    for run in rlweb.api("GET", "deleted-runs?limit=1000").json()["results"]:
        rlweb.api("DELETE", f"deleted-runs/{run['id']}").raise_for_status()
    wait_for(lambda: not count(rlweb, "runs_run WHERE is_deleted"), "its removal", 600, every=1)
    return planning, launching, queued, trained


def store_large_run(rlweb: Installation) -> int:
    script, played = Script(rlweb, "large"), [EPISODE] * PER_ITERATION
    for number in range(1, EPISODES // PER_ITERATION + 1):
        script.send(events.Episodes(iteration=number, episodes=played), iteration(number))
    script.send(events.Ended(state="finished"))
    assert rlweb.run(script.run)["episode_count"] == EPISODES
    return script.run


def main() -> None:
    with running_rlweb() as rlweb:
        rlweb.api("POST", "plan", json=sweep_of(1, 1)).raise_for_status()  # This imports RLlib.
        with others_reporting(rlweb, "Idle"):
            time.sleep(15)
        for rates, seeds in ((200, 5), (1, 1000)):
            with others_reporting(rlweb, f"Sweeps of {rates} rates and {seeds} seeds"):
                found = [launch(rlweb, sweep_of(rates, seeds)) for _ in range(REPEATS)]
            planning, launching, queued, trained = map(median, zip(*found, strict=True))
            print(
                f"  plan {1000 * planning:.0f} ms, launch {1000 * launching:.0f} ms "
                f"({launching / planning:.2f} times); all queued after {queued:.0f} s, "
                f"the first two finished after {trained:.0f} s",
                flush=True,
            )
        large = store_large_run(rlweb)
        with others_reporting(rlweb, f"Deleting {EPISODES:,} episodes"):
            answered, reply = timed(lambda: rlweb.api("DELETE", f"runs/{large}"))
            reply.raise_for_status()
            rlweb.api("DELETE", f"deleted-runs/{large}").raise_for_status()
            removed, _ = timed(
                lambda: wait_for(lambda: not count(rlweb, f"runs_run WHERE id = {large}"), "", 3600)
            )
        print(f"  answered in {1000 * answered:.0f} ms, removed after {removed:.0f} s")


if __name__ == "__main__":
    main()
