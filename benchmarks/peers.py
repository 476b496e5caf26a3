"""MLflow and TensorBoard, from an environment of their own, on loopback and with telemetry off."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import requests

from rlweb.stack import processes
from tests.installation import wait_for

Runs = list[dict[str, np.ndarray]]
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@contextmanager
def _serving(command: list[str], folder: Path) -> Iterator[tuple[requests.Session, str]]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = psutil.Popen(
        [*command, "--host=127.0.0.1", f"--port={port}"],
        env=os.environ | QUIET,
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    session, url = requests.Session(), f"http://127.0.0.1:{port}"
    session.trust_env = False

    def answers() -> bool:
        with suppress(requests.ConnectionError):
            return session.get(url, timeout=60).ok
        return False

    try:
        wait_for(answers, command[2])
        yield session, url
    finally:
        processes.kill([server, *server.children(recursive=True)])


class MLflow:
    """With SQLite. Points go in by log-batch, 1,000 at a time, which is its limit."""

    @contextmanager
    def holding(self, python: str, folder: Path, runs: Runs) -> Iterator["MLflow"]:
        folder.mkdir()
        store = f"--backend-store-uri=sqlite:///{folder}/mlflow.db"
        with _serving([python, "-m", "mlflow", "server", store, "--workers=2"], folder) as served:
            self._session, self._url = served
            made = [self._post("runs/create", '{"experiment_id": "0"}') for _ in runs]
            self._ids = [each["run"]["info"]["run_id"] for each in made]
            before, self.ingest_s = bytes_in(folder), 0.0
            for run_id, columns in zip(self._ids, runs, strict=True):
                points = [
                    {"key": name, "value": value, "step": step, "timestamp": 10**12 + step}
                    for name, values in columns.items()
                    for step, value in enumerate(values.tolist())
                ]
                for start in range(0, len(points), 1000):
                    body = json.dumps({"run_id": run_id, "metrics": points[start : start + 1000]})
                    began = time.perf_counter()
                    self._post("runs/log-batch", body)
                    self.ingest_s += time.perf_counter() - began
            self.bytes = bytes_in(folder) - before
            yield self

    def _post(self, route: str, body: str) -> Any:
        url, kind = f"{self._url}/api/2.0/mlflow/{route}", {"Content-Type": "application/json"}
        (reply := self._session.post(url, body, headers=kind, timeout=120)).raise_for_status()
        return reply.json()

    def chart(self, metric: str) -> requests.Response:
        """What its own charts ask for."""
        url = f"{self._url}/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval"
        query = {"run_ids": self._ids, "metric_key": metric, "max_results": 1000}
        return self._session.get(url, params=query, timeout=300)

    def lines(self, reply: Any) -> list[list[float]]:
        return [[p["value"] for p in reply["metrics"] if p["run_id"] == each] for each in self._ids]


class TensorBoard:
    """It reads event files, and by default keeps 1,000 points of each series."""

    @contextmanager
    def holding(self, python: str, folder: Path, runs: Runs) -> Iterator["TensorBoard"]:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import RecordWriter

        self._names = [f"run-{index}" for index in range(len(runs))]
        for run, columns in zip(self._names, runs, strict=True):
            (folder / run).mkdir(parents=True)
            writer = RecordWriter(str(folder / run / "events.out.tfevents.0"))
            for name, values in columns.items():
                for step, value in enumerate(values.tolist()):
                    summary = {"value": [{"tag": name, "simple_value": value}]}
                    event = Event(wall_time=1e9 + step, step=step, summary=summary)
                    writer.write(event.SerializeToString())
            writer.close()
        self.bytes = bytes_in(folder)
        command = [python, "-m", "tensorboard.main", f"--logdir={folder}", "--reload_interval=0"]
        with _serving(command, folder) as (self._session, self._url):
            last, count = list(runs[-1].items())[-1][0], len(runs)

            def has_loaded() -> bool:
                reply = self.chart(last)
                return reply.ok and sum(map(len, self.lines(reply.json()))) == 1000 * count

            wait_for(has_loaded, "TensorBoard to load", timeout=900, every=2)
            yield self

    def chart(self, metric: str) -> requests.Response:
        """Its one request for many runs that has no names repeated in the reply."""
        url = f"{self._url}/data/plugin/scalars/scalars_multirun"
        return self._session.post(url, {"tag": metric, "runs": self._names}, timeout=300)

    def lines(self, reply: Any) -> list[list[float]]:
        return [[value for *_, value in reply.get(name, ())] for name in self._names]
