"""A file on its way from the actor that wrote it to rlweb."""

import hashlib
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from trainer.report.events import Event, SentFile

RAY_PART_BYTES = 2**18
"""The size of a part between an actor and its driver. Ray keeps up to a hundred in memory."""


@dataclass(frozen=True)
class FilePart:
    """The next bytes of a file. An actor may be on another node than the driver that uploads it."""

    data: bytes


Outgoing = FilePart | SentFile | Event
"""`Shipper.send_with_files` takes a file's parts, then its description, and then its event."""


def parts_of(path: Path, name: str = "") -> Generator[Outgoing, None, SentFile]:
    """Yields a file's parts and then its description, which it also returns for the event.

    It is stored under `name`, or else its own. No other file of the job may have that name.
    """
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while data := file.read(RAY_PART_BYTES):
            digest.update(data)
            yield FilePart(data)
        sent = SentFile(name=name or path.name, size=file.tell(), sha256=digest.hexdigest())
    yield sent
    return sent
