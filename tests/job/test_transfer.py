"""Files between an actor and its driver, with both in this process."""

import errno
import random
import tempfile
import threading
import tracemalloc
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray

from trainer.job.actors.transfer import FileTransfer
from trainer.job.checkpoints import saving
from trainer.job.driver import actor_calls
from trainer.report.calls import FileRequest
from trainer.report.files import parts_of


class LocalHandle:
    """Stands for Ray's handle of an actor, and makes each call at once."""

    def __init__(self, actor):
        self._actor = actor

    def __getattr__(self, name):
        return SimpleNamespace(remote=getattr(self._actor, name))


@pytest.fixture(autouse=True)
def _calls_give_their_results(monkeypatch):
    monkeypatch.setattr(ray, "get", lambda result: result)
    monkeypatch.setattr(ray, "wait", lambda results, **_: (results, []))
    monkeypatch.setattr(actor_calls, "awaited", lambda result, **_: result)


def test_an_actor_removes_its_draft_when_the_driver_cannot_take_the_file(tmp_path):
    def save(actor):
        with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
            (archive := Path(folder, "checkpoint.zip")).write_bytes(b"weights")
            yield from parts_of(archive)

    def fill_the_disk(items):
        next(items)
        assert list(tmp_path.glob("*/checkpoint.zip"))
        raise OSError(errno.ENOSPC, "No space left on device")

    actor = LocalHandle(FileTransfer())
    with pytest.raises(OSError, match="No space"):
        actor_calls.relay(actor, save, SimpleNamespace(send_with_files=fill_the_disk))
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_is_delivered_and_unpacked_without_being_held_in_memory(tmp_path):
    weights = random.Random(0).randbytes(20 * 2**20)
    with zipfile.ZipFile(archive := tmp_path / "checkpoint.zip", "w") as packed:
        packed.writestr("weights", weights)

    def download(request):
        with archive.open("rb") as file:
            yield from iter(lambda: file.read(2**20), b"")

    actor, checkpoint = FileTransfer(), FileRequest()
    shipper = SimpleNamespace(download=download, stop_requested=threading.Event())
    tracemalloc.start()
    try:
        actor_calls.deliver(LocalHandle(actor), checkpoint, shipper)
        with saving.opened(actor.received[checkpoint]) as (folder, _):
            _, peak = tracemalloc.get_traced_memory()
            assert (folder / "weights").read_bytes() == weights
    finally:
        tracemalloc.stop()
    actor.discard_received(checkpoint)
    assert peak < len(weights) / 4
