"""The time of a chart and of an export, and the web server's memory, as the data grows tenfold."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import psutil

from benchmarks.harness import web_alone
from benchmarks.trackers import METRICS, work
from tests.installation import Installation
from tests.reporting import reported

FORMATS = ("csv", "jsonl", "parquet")


def seconds_for(rlweb: Installation, route: str, **query: Any) -> float:
    """Of the web server's CPU time, which other work on the machine disturbs least."""
    web = rlweb.processes("gunicorn")[-1]
    began = sum(web.cpu_times()[:2])
    with rlweb.api("GET", route, params=query, stream=True) as reply:
        reply.raise_for_status()
        for _ in reply.iter_content(2**20):
            pass
    return sum(web.cpu_times()[:2]) - began


def work_on(rlweb: Installation, name: str) -> dict[str, Callable[[], float]]:
    found = rlweb.api("GET", "runs", params={"q": name, "limit": 1000}).json()["results"]
    ids, metric = [run["id"] for run in found], METRICS[0]

    def chart() -> float:
        """In requests of 200 runs, as the page makes them."""
        parts = (ids[at : at + 200] for at in range(0, len(ids), 200))
        return sum(seconds_for(rlweb, "series", metric=metric, run=some) for some in parts)

    return {
        "chart": lambda: fmean(chart() for _ in range(20)),
        "band": lambda: fmean(seconds_for(rlweb, "bands", q=name) for _ in range(10)),
        **{kind: partial(seconds_for, rlweb, "metrics", q=name, format=kind) for kind in FORMATS},
    }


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
        for each in work_on(rlweb, "tenth").values():
            each()  # The first of a kind imports what it needs.
        for large, small in (("longer", "base"), ("more", "base"), ("million", "tenth")):
            lesser = work_on(rlweb, small)
            for what, greater in work_on(rlweb, large).items():
                # Ten baselines last as long as the larger one, so the machine's drift hits both.
                before = [lesser[what]() for _ in range(5)]
                seconds = greater()
                least = fmean([*before, *(lesser[what]() for _ in range(5))])
                print(f"{large}, {what}: {least:.3f} to {seconds:.3f} s, {seconds / least:.1f}")
        gain = (memory.peak - memory.first) / 2**20
    print(f"The web server began at {memory.first / 2**20:.0f} MB, and gained at most {gain:.0f}.")


if __name__ == "__main__":
    main()
