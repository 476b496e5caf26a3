"""A web server of several processes."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rlweb.stack import programs
from tests.builders import episode, iteration, spec
from tests.installation import Installation, wait_for
from tests.reporting import Script, session_with
from trainer.report import calls, events


@pytest.mark.parametrize(("cores", "processes"), [(1, 1), (3, 1), (4, 2), (8, 4), (96, 4)])
def test_there_is_one_for_every_two_cores(monkeypatch, cores, processes):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    with socket.socket() as listener:
        assert f"--workers={processes}" in programs.web_command(listener, None)
        assert "--workers=3" in programs.web_command(listener, 3)


@pytest.mark.full
def test_a_batch_that_reaches_several_at_once_is_stored_once(tmp_path):
    rlweb = Installation(tmp_path)
    rlweb.environment["DJANGO_SETTINGS_MODULE"] = "rlweb.settings"
    rlweb.session.headers["Authorization"] = f"Bearer {rlweb.command('token').stdout.strip()}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        rlweb.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = {"env": rlweb.environment, "pass_fds": [listener.fileno()]}
        with subprocess.Popen(programs.web_command(listener, 3), **options) as server:
            try:
                wait_for(lambda: len(psutil.Process(server.pid).children()) == 3, "processes")
                assert rlweb.api("POST", "plan", json=spec()).ok  # RLlib works after the fork.
                run = report_from_many_connections(rlweb)
                assert [row["loss"] for row in rlweb.metrics(run)] == list(range(1, 21))
                assert [played["return"] for played in rlweb.episodes(run)] == list(range(1, 21))
            finally:
                server.terminate()


def report_from_many_connections(rlweb):
    script = Script(rlweb, "repeated")

    def send_all(_):
        for number in range(1, 21):
            played = events.Episodes(iteration=number, episodes=[episode(number)])
            both = [played, iteration(number, loss=number)]
            body = calls.Batch(first=2 * number - 1, events=both).model_dump_json()
            with session_with(script.token) as session:
                session.post(f"{rlweb.url}/api/v1/ingest", data=body).raise_for_status()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(send_all, range(6)))
    return script.run
