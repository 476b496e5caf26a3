"""The time of a chart and of an export, and the web server's memory, as the data grows tenfold."""

import threading
import time
from contextlib import suppress
from statistics import fmean, median
from typing import Any

import numpy as np
import psutil

from benchmarks.harness import web_alone
from benchmarks.trackers import METRICS, work
from tests.installation import Installation
from tests.reporting import reported


def seconds_for(rlweb: Installation, route: str, **query: Any) -> float:
    """Of the web server's CPU time, which other work on the machine disturbs least."""
    web = rlweb.processes("gunicorn")[-1]
    began = sum(web.cpu_times()[:2])
    with rlweb.api("GET", route, params=query, stream=True) as reply:
        reply.raise_for_status()
        for _ in reply.iter_content(2**20):
            pass
    return sum(web.cpu_times()[:2]) - began


def times_of(rlweb: Installation, name: str) -> dict[str, float]:
    found = rlweb.api("GET", "runs", params={"q": name, "limit": 1000}).json()["results"]
    ids, metric = [run["id"] for run in found], METRICS[0]

    def chart() -> float:
        """In requests of 200 runs, as the page makes them."""
        parts = (ids[at : at + 200] for at in range(0, len(ids), 200))
        return sum(seconds_for(rlweb, "series", metric=metric, run=some) for some in parts)

    times = {"chart": fmean(chart() for _ in range(30))}
    for kind in ("csv", "jsonl", "parquet"):
        rounds = range(3 if name in ("base", "tenth") else 1)
        times[kind] = median(seconds_for(rlweb, "metrics", q=name, format=kind) for _ in rounds)
    return times


class PeakMemory(threading.Thread):
    def __init__(self, process: psutil.Process) -> None:
        super().__init__(daemon=True)
        self._process = process
        self.first = self.peak = process.memory_info().rss

    def run(self) -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                self.peak = max(self.peak, self._process.memory_info().rss)
                time.sleep(0.01)


def main() -> None:
    def one_series(points: int) -> list[dict[str, np.ndarray]]:
        return [{METRICS[0]: np.random.default_rng(0).normal(size=points)}]

    sizes = {
        "base": lambda: work(),
        "longer": lambda: work(points=50_000),
        "more": lambda: work(runs=500),
        "tenth": lambda: one_series(100_000),
        "million": lambda: one_series(1_000_000),
    }
    with web_alone() as rlweb:
        (memory := PeakMemory(rlweb.processes("gunicorn")[-1])).start()
        for name, runs in sizes.items():
            for columns in runs():
                reported(rlweb, name, columns)
        times = {}
        for name in sizes:
            print(f"Before {name}: {(memory.peak - memory.first) / 2**20:.0f} MB gained")
            times[name] = times_of(rlweb, name)
        gain = (memory.peak - memory.first) / 2**20
    for large, small in (("longer", "base"), ("more", "base"), ("million", "tenth")):
        for what, seconds in times[large].items():
            before = times[small][what]
            print(
                f"{large}, {what}: {before:.3f} s to {seconds:.3f} s, {seconds / before:.1f} times"
            )
    print(f"The web server began at {memory.first / 2**20:.0f} MB, and gained at most {gain:.0f}.")


if __name__ == "__main__":
    main()
