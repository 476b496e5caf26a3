"""A job's output, from `print` to the database, with no Ray."""

import io
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.runs.services import logs
from tests.builders import stored_run
from tests.installation import wait_for
from trainer.job.driver import output, recent_lines
from trainer.report import log

CRASH = """\
(Runner pid=1) ERROR -- Worker exception caught during `apply()`: broke
(Runner pid=1) Traceback (most recent call last):
(Runner pid=1)   File "world.py", line 3, in step
(Runner pid=1)     raise ValueError("broke")
(Runner pid=1) ValueError: broke"""


class Shipper:
    def __init__(self):
        self.texts, self.is_reachable = [], True

    def send(self, event):
        self.texts.append(event.text)
        return len(self.texts)

    def has_stored(self, number):
        return self.is_reachable


@pytest.fixture
def captured(monkeypatch):
    """Gives a function that begins the capture, since pytest sets the streams after fixtures."""

    def begin():
        monkeypatch.setattr(sys, "stdout", io.StringIO())
        monkeypatch.setattr(sys, "stderr", io.StringIO())
        return (shipper := Shipper()), output.Capture(shipper)

    monkeypatch.setattr(output, "_recent", recent_lines.RecentLines())
    monkeypatch.setattr(log, "HEAD_CHARACTERS", 1000)
    monkeypatch.setattr(log, "HELD_CHARACTERS", 100)
    return begin


def test_a_flood_is_held_back_while_the_server_is_away_and_its_tail_is_sent_unasked(captured):
    shipper, _ = captured()
    shipper.is_reachable = False
    lines = [f"line {number:4}\n" for number in range(5000)]
    for line in lines:
        print(line, end="")
    assert shipper.texts == lines[:100]
    shipper.is_reachable = True
    wait_for(lambda: shipper.texts[100:], "the tail", timeout=30)
    assert shipper.texts[100:] == [
        "[48,900 characters are left out here.]\n" + "".join(lines[-10:])
    ]


def test_a_last_line_with_no_end_is_sent(captured):
    shipper, capture = captured()
    print("\x1b[31m50%", end="")
    capture.finish()
    assert shipper.texts == ["50%\n"]


def test_a_crash_stays_in_view_however_much_the_others_print(captured, monkeypatch):
    captured()
    print(CRASH)
    for number in range(3000):
        print(f'(Runner pid=2)   File "noisy.py", line {number}, in step')
    assert output.latest_lines().startswith(CRASH)
    monkeypatch.setattr(recent_lines, "TRACEBACK_KEPT_S", -1)
    assert "broke" not in output.latest_lines()


@given(st.lists(st.text()))
def test_any_text_is_kept_as_its_lines(texts):
    recent = recent_lines.RecentLines()
    for text in texts:
        recent.add(text)
    assert recent.text() == "\n".join(line for text in texts for line in text.splitlines())


def test_the_server_keeps_the_head_and_the_tail_at_every_moment(db, monkeypatch):
    monkeypatch.setattr(logs, "HEAD_CHARACTERS", 100)
    monkeypatch.setattr(logs, "TAIL_CHARACTERS", 50)
    job, whole = stored_run().job, ""
    for number in range(60):
        whole += (text := f"{number:{3 + number % 11}}\n")
        logs.append(job, text)
        kept = "".join(job.log_chunks.order_by("pk").values_list("text", flat=True))
        assert (kept[:100], kept[-50:]) == (whole[:100], whole[-50:])
        assert kept == whole or kept.count(logs.LEFT_OUT) == 1
        assert len(kept) < 200 + len(logs.LEFT_OUT)
