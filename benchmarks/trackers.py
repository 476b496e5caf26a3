"""One piece of work on rlweb, MLflow and TensorBoard. Give a Python that has the other two."""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import requests

from benchmarks.harness import running_rlweb
from benchmarks.peers import MLflow, Runs, TensorBoard
from tests.installation import Installation, wait_for
from tests.reporting import Script, bodies_of, iterations_of

METRICS, SPIKE, ROUNDS = ("return_mean", "loss", "entropy", "kl"), 1000.0, 7


def work(runs: int = 50, points: int = 5000) -> Runs:
    """Noise, with one spike in each series."""
    rng = np.random.default_rng(0)
    found = [{name: rng.normal(size=points) for name in METRICS} for _ in range(runs)]
    for values in (values for columns in found for values in columns.values()):
        values[rng.integers(points)] = SPIKE
    return found


def points_in(runs: Runs) -> int:
    return sum(len(values) for columns in runs for values in columns.values())


class Rlweb:
    """`most_bytes` of 0 sends each iteration alone."""

    def __init__(self, rlweb: Installation, runs: Runs, **batching: int) -> None:
        self._rlweb, self._ids, self.ingest_s = rlweb, [], 0.0
        before = self._database("PRAGMA page_count")
        for columns in runs:
            script = Script(rlweb, "a run")
            for body in bodies_of(iterations_of(columns), **batching):
                began = time.perf_counter()
                script.post(body)
                self.ingest_s += time.perf_counter() - began
            self._ids.append(script.run)
        wait_for(lambda: not self._database("SELECT count(*) FROM metrics_row"), "packing")
        pages = self._database("PRAGMA page_count") - before
        self.bytes = pages * self._database("PRAGMA page_size")

    def _database(self, question: str) -> int:
        with closing(sqlite3.connect(self._rlweb.data / "rlweb.sqlite3")) as database:
            return database.execute(question).fetchone()[0]

    def chart(self, metric: str) -> requests.Response:
        query = {"metric": metric, "run": self._ids, "points": 1000}
        return self._rlweb.api("GET", "series", params=query)

    def lines(self, reply: Any) -> list[list[float]]:
        return [each["y"] for each in reply["series"]]


def main() -> None:
    python, runs, few = sys.argv[1], work(), work(runs=4)
    with running_rlweb() as rlweb:
        singly = Rlweb(rlweb, few, most_bytes=0).bytes / points_in(few)
    with (
        tempfile.TemporaryDirectory() as folder,
        TensorBoard().holding(python, Path(folder, "tensorboard"), runs) as tensorboard,
        MLflow().holding(python, Path(folder, "mlflow"), runs) as mlflow,
        running_rlweb() as rlweb,
    ):
        ours = Rlweb(rlweb, runs)
        trackers: dict[str, Any] = {"rlweb": ours, "MLflow": mlflow, "TensorBoard": tensorboard}
        taken: dict[str, list[float]] = {name: [] for name in trackers}
        spikes = {}
        for _ in range(ROUNDS):
            for name, tracker in trackers.items():
                began = time.perf_counter()
                reply = tracker.chart(METRICS[0])
                taken[name].append(time.perf_counter() - began)
                spikes[name] = sum(SPIKE in line for line in tracker.lines(reply.json()))
    for name, tracker in trackers.items():
        seconds, ratio = median(taken[name]), median(taken[name]) / median(taken["rlweb"])
        size = tracker.bytes / points_in(runs)
        print(
            f"{name}: the chart in {1000 * seconds:,.0f} ms ({ratio:.1f} times rlweb's), with "
            f"{spikes[name]} of {len(runs)} spikes; {size:.1f} bytes a point"
        )
    rates = [points_in(runs) / each.ingest_s for each in (ours, mlflow)]
    print(
        f"Points a second: rlweb {rates[0]:,.0f}, MLflow {rates[1]:,.0f}: {rates[0] / rates[1]:.1f}"
    )
    print(f"Reported an iteration at a time: {singly:.1f} bytes a point")


if __name__ == "__main__":
    main()
