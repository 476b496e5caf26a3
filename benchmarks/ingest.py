"""The web server's CPU time for a job's report, against that of release 0.1.0."""

import random
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from rlweb.stack import programs
from tests.installation import ROOT, Installation
from tests.reporting import Script
from trainer.report import events

RELEASE = "f877605"
ROUNDS, REPORTS = 10, 32
"""Together these are over 256 reports, so each run's rows are also packed."""
METRICS = [f"learners/default_policy/some_long_name_{index}" for index in range(99)]
STARTED = events.Started(
    nodes=[],
    actors=[],
    versions={},
    config={f"section_{n}": {f"some_setting_{m}": m / 7 for m in range(15)} for n in range(15)},
    layers={"default_policy": {f"encoder.net.mlp.{n}.weight": [64, 64] for n in range(12)}},
)


class Case(NamedTuple):
    title: str
    episodes: int = 0
    agents: int = 1
    is_launched: bool = True


CASES = (
    Case("100 metrics"),
    Case("With 10 episodes", 10),
    Case("With 100 episodes", 100),
    Case("With 25 episodes of 4 agents", 25, 4),
    Case("With 10 episodes, from `rlweb report`", 10, is_launched=False),
)


@contextmanager
def web_server(tree: Path, folder: Path) -> Iterator[Installation]:
    """Serves a checkout with one process, and no worker or Ray."""
    rlweb = Installation(folder, program=(sys.executable, tree / "manage.py"))
    rlweb.environment |= {"RLWEB_DATA_DIR": str(rlweb.data), "PYTHONPATH": str(tree)}
    rlweb.session.headers["Authorization"] = f"Bearer {rlweb.command('token').stdout.strip()}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        rlweb.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = {"env": rlweb.environment, "pass_fds": [listener.fileno()], "cwd": tree}
        options["stderr"] = subprocess.DEVNULL
        with subprocess.Popen(programs.web_command(listener, 1), **options) as rlweb.process:
            try:
                yield rlweb
            finally:
                rlweb.process.terminate()


def report_of(case: Case, number: int) -> list[events.Event]:
    rng = random.Random(number)
    played = []
    for _ in range(case.episodes):
        length = rng.randrange(10, 500)
        parts = [
            events.AgentRecord(
                agent=f"agent_{n}", module=f"module_{n % 2}", total_return=length + n, steps=length
            )
            for n in range(case.agents)
        ]
        played.append(
            events.EpisodeRecord(
                env_steps=1000 * number,
                length=length,
                total_return=sum(part.total_return for part in parts),
                evaluation=False,
                truncated=False,
                agents=parts,
            )
        )
    metrics = {name: rng.random() for name in ("return_mean", *METRICS)}
    return [
        *([events.Episodes(iteration=number, episodes=played)] if played else []),
        events.Iteration(
            iteration=number, env_steps=1000 * number, wall_time=number, metrics=metrics
        ),
    ]


def begin(rlweb: Installation, case: Case) -> Script:
    """Returns a run that has sent its first report. With no Ray, it is only marked as launched."""
    script = Script(rlweb, case.title)
    if case.is_launched:
        with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3")) as database, database:
            database.execute("UPDATE runs_run SET origin = 'launched' WHERE id = ?", [script.run])
    script.send(STARTED, *report_of(case, 1))
    return script


def cpu_ms_of(rlweb: Installation, script: Script, reports: list[list[events.Event]]) -> float:
    """Returns the mean for a report, each of which is a request."""
    (web,) = psutil.Process(rlweb.process.pid).children()
    before = sum(web.cpu_times()[:2])
    for report in reports:
        script.send(*report)
    return 1000 * (sum(web.cpu_times()[:2]) - before) / len(reports)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (release := Path(folder, "release")).mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        servers = [
            stack.enter_context(web_server(tree, Path(folder, name)))
            for name, tree in (("then", release), ("now", ROOT))
        ]
        print("| A report | 0.1.0 | Now | Ratio |\n|---|---|---|---|")
        for case in CASES:
            runs = [(rlweb, begin(rlweb, case)) for rlweb in servers]
            rounds = []
            for first in range(2, 2 + ROUNDS * REPORTS, REPORTS):
                reports = [report_of(case, number) for number in range(first, first + REPORTS)]
                rounds.append([cpu_ms_of(*run, reports) for run in runs])
            for rlweb, script in runs:
                count = 1 + ROUNDS * REPORTS
                assert len(rlweb.metrics(script.run)) == count
                assert rlweb.run(script.run)["episode_count"] == count * case.episodes
            then, now = (sum(taken) / ROUNDS for taken in zip(*rounds, strict=True))
            print(f"| {case.title} | {then:.1f} ms | {now:.1f} ms | {now / then:.2f} |", flush=True)


if __name__ == "__main__":
    main()
