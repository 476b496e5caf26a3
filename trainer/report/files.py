"""A file as events."""

import base64
import hashlib
from collections.abc import Generator
from pathlib import Path

from trainer.report.events import FilePiece, SentFile

PIECE_BYTES = 700_000
"""In base 64, it stays under the 1 MiB that many proxies allow a request."""


def pieces_of(path: Path) -> Generator[FilePiece, None, SentFile]:
    with path.open("rb") as file:
        while data := file.read(PIECE_BYTES):
            offset = file.tell() - len(data)
            yield FilePiece(name=path.name, offset=offset, data=base64.b64encode(data).decode())
    return described(path)


def described(path: Path) -> SentFile:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while data := file.read(PIECE_BYTES):
            digest.update(data)
    return SentFile(name=path.name, size=path.stat().st_size, sha256=digest.hexdigest())
