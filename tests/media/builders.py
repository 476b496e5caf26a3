"""Reports media as a job does, from the logged values on."""

import hashlib
from pathlib import Path

import numpy as np

from tests.builders import Uploaded, report
from tests.files import zipped
from trainer.media import shapes
from trainer.media.logged import Logged
from trainer.media.sending import MediaSender
from trainer.report.events import SentFile
from trainer.report.files import FilePart


def logging_code(rlweb):
    """Returns a spec's `code` that logs each kind, after giving an installation its package."""
    source = Path(__file__).with_name("callbacks.py").read_bytes()
    assert rlweb.api("POST", "packages/media", data=zipped({"hooks.py": source})).ok
    return {"package": "media", "callbacks": ["hooks.EachKind"]}


def picture(level, side=8):
    return np.full((side, side, 3), level, np.uint8)


def film(level, frames=4):
    return np.full((1, frames, 3, 8, 8), level, np.uint8)


def outgoing(by_iteration, steps_per_iteration=100):
    """Returns what a job sends. Each iteration has a list of items for each name."""
    sent = []
    sender = MediaSender(sent.extend)
    for number, logged in by_iteration.items():
        items = [(name, one) for name in logged for one in shapes.contents_of(logged[name])]
        sender.add(Logged(number, steps_per_iteration * number, items))
    sender.flush()
    return sent


def log_media(run, by_iteration, **options):
    happened, content = [], b""
    for item in outgoing(by_iteration, **options):
        if isinstance(item, FilePart):
            content += item.data
        elif isinstance(item, SentFile):
            assert item.sha256 == hashlib.sha256(content).hexdigest()
            happened.append(Uploaded(item, content))
            content = b""
        else:
            happened.append(item)
    return report(run, *happened)
