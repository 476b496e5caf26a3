"""The default store: the data folder, in which a key is a file's path."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from django.core.files.storage import FileSystemStorage

from rlweb.artifacts.store import Readable, Store, partial_key

_BLOCK_BYTES = 2**20
"""gunicorn reads a body in blocks of this size, and copies the rest for each smaller read."""


class FolderStore(FileSystemStorage, Store):
    def put(self, key: str, content: IO[bytes]) -> None:
        path = self._prepare(key)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            shutil.copyfileobj(content, draft)
        Path(draft.name).replace(path)

    def stream(self, key: str, offset: int = 0) -> IO[bytes]:
        file = Path(self.path(key)).open("rb")  # noqa: SIM115  (the caller closes it)
        file.seek(offset)
        return file

    def read_part(self, key: str, offset: int, length: int) -> bytes:
        with self.stream(key, offset) as file:
            return file.read(length)

    def write_part(self, key: str, offset: int, part: Readable) -> None:
        path = self._prepare(partial_key(key))
        path.touch()
        with path.open("r+b") as file:
            file.seek(offset)
            shutil.copyfileobj(part, file, _BLOCK_BYTES)

    def complete(self, key: str, size: int, sha256: str) -> bool:
        partial, whole = Path(self.path(partial_key(key))), Path(self.path(key))
        try:
            if partial.stat().st_size != size or _sha256_of(partial) != sha256:
                partial.unlink()
                return False
            _flush(partial)
            partial.replace(whole)
        except FileNotFoundError:
            return False
        _flush(whole.parent)
        return True

    def files_in(self, folder: str) -> Iterator[tuple[str, int]]:
        for parent, _, names in os.walk(self.path(folder)):
            for name in names:
                path = Path(parent, name)
                with contextlib.suppress(FileNotFoundError):  # It was renamed or removed meanwhile.
                    yield path.relative_to(self.location).as_posix(), path.stat().st_size

    def remove(self, key: str) -> None:
        path = Path(self.path(key))
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def _prepare(self, key: str) -> Path:
        """Returns the path of a key, after making its folder."""
        path = Path(self.path(key))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
