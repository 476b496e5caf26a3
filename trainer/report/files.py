"""A file as events."""

import base64
import hashlib
from collections.abc import Generator
from pathlib import Path

from trainer.report.events import FilePiece, SentFile

PIECE_BYTES = 700_000
"""In base 64, it stays under the 1 MiB that many proxies allow a request."""


def pieces_of(path: Path) -> Generator[FilePiece, None, SentFile]:
    digest, size = hashlib.sha256(), 0
    with path.open("rb") as file:
        while data := file.read(PIECE_BYTES):
            yield FilePiece(name=path.name, offset=size, data=base64.b64encode(data).decode())
            digest.update(data)
            size += len(data)
    return SentFile(name=path.name, size=size, sha256=digest.hexdigest())
