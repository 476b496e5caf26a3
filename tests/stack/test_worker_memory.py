import importlib
import subprocess
import sys

from rlweb.runs.models import Job, State
from rlweb.stack import worker_memory
from tests.builders import stored_run
from tests.installation import ROOT

STARTS_AFRESH = """
import os, subprocess, sys
import django, psutil

django.setup()
from rlweb.stack import worker_memory

print(os.getpid(), len(psutil.Process().children()), flush=True)
if not os.environ.get("HAS_STARTED"):
    os.environ["HAS_STARTED"] = "1"
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    worker_memory.start_afresh()
"""


def test_rllib_is_given_back_only_if_it_is_loaded_and_nothing_has_run(db, monkeypatch):
    importlib.import_module("ray.rllib")
    now = [0]
    monkeypatch.setattr(worker_memory, "monotonic", lambda: now[0])
    watch = worker_memory.IdleWatch()

    def after(seconds):
        now[0] += seconds
        return watch.holds_unused_rllib()

    stored_run()
    Job.objects.update(state=State.QUEUED)
    assert not after(1000)
    Job.objects.update(state=State.FINISHED)
    assert [after(200), after(200)] == [False, True]
    monkeypatch.delitem(sys.modules, "ray.rllib")
    assert not after(1000)


def test_a_worker_that_starts_afresh_keeps_its_id_and_leaves_no_child():
    done = subprocess.run(
        [sys.executable, "-c", STARTS_AFRESH], cwd=ROOT, capture_output=True, text=True, timeout=120
    )
    first, second = done.stdout.splitlines()
    assert first == second
    assert first.endswith(" 0")
