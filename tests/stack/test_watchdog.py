"""Real child processes, under a clock that the test moves."""

import sys
from types import SimpleNamespace

import psutil
import pytest

from rlweb.stack import watchdog
from rlweb.stack.processes import ChildProcess, is_alive
from tests.installation import wait_for

SLEEPS = [sys.executable, "-Sc", "import time; time.sleep(600)"]


@pytest.fixture
def watched(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: clock.now))
    part = ChildProcess("Part", SLEEPS, tmp_path / "part.log", lambda: True)
    part.start()
    said = []
    dog = watchdog.Watchdog(part, said.append)

    def seconds_until_replaced(most=1000):
        before = part.process
        for seconds in range(most):
            dog.restart_if_needed()
            if part.process not in (None, before):
                return seconds
            clock.now += 1
        return None

    yield SimpleNamespace(part=part, said=said, seconds_until_replaced=seconds_until_replaced)
    part.end()


def kill(part):
    part.process.kill()
    part.process.wait()


def test_a_part_is_started_again_however_often_it_dies(watched):
    delays = []
    for _ in range(14):
        kill(watched.part)
        delays.append(watched.seconds_until_replaced())
    assert delays == [*range(10), 10, 10, 10, 10]
    assert watched.seconds_until_replaced() is None
    kill(watched.part)
    assert watched.seconds_until_replaced() == 0


def test_a_part_that_hangs_is_replaced_after_three_minutes(watched):
    hung = psutil.Process(watched.part.process.pid)
    watched.part.may_hang, watched.part.is_ready = True, lambda: False
    assert (watched.seconds_until_replaced(), is_alive(hung)) == (180, False)


def test_a_start_that_fails_is_tried_again(watched):
    kill(watched.part)
    watched.part.command = ["/no/such/program"]
    assert watched.seconds_until_replaced(most=30) is None
    assert "cannot be started yet" in watched.said[-1]
    watched.part.command = SLEEPS
    assert watched.seconds_until_replaced() <= 10


def test_an_orphan_that_was_never_noted_ends_with_its_part(tmp_path):
    part = ChildProcess(
        "Part", ["sh", "-c", "sleep 600 & echo $!"], tmp_path / "part.log", lambda: True
    )
    part.start()
    wait_for(lambda: part.has_exited, "the shell to exit")
    orphan = psutil.Process(int(part.log.read_text()))
    part.end()
    assert not is_alive(orphan)
