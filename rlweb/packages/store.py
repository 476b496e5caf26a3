"""The contents of files, each kept once under its digest, in the data folder's `code/`."""

import fcntl
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings


def _root() -> Path:
    return settings.DATA_DIR / "code"


def read(digest: str) -> bytes:
    return (_root() / digest[:2] / digest).read_bytes()


def write(digest: str, content: bytes) -> None:
    path = _root() / digest[:2] / digest
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(content)
        Path(file.name).replace(path)


def keep_only(digests: Collection[str]) -> None:
    for path in _root().glob("*/*"):
        if path.name not in digests:
            path.unlink()


@contextmanager
def locked() -> Iterator[None]:
    """So that contents are not swept away between their writing and that of their snapshot."""
    _root().mkdir(exist_ok=True)
    with (_root() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
