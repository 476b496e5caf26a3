"""The interface through which every stored file is read and written.

A key is a relative path such as `runs/7/job-9/checkpoint-000040.zip`. It is the same in every
store, and it is what the database holds.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePosixPath
from typing import IO, Protocol

from django.core.files.storage import Storage, storages

RUNS, CODE, DATASETS, REPORTS = "runs", "code", "recorded-data", "reports"
FOLDERS = (CODE, RUNS, DATASETS, REPORTS)
"""Every key lies in one of these."""
PARTIAL = "partial"
"""The folder, beside a file's key, that holds its upload until that is complete."""


class Readable(Protocol):
    """An open file, or a request whose body has not been read."""

    def read(self, size: int = ..., /) -> bytes: ...


class Store(Storage, ABC):
    """Adds to Django's storage what large files need. A missing key raises FileNotFoundError."""

    @abstractmethod
    def put(self, key: str, content: IO[bytes]) -> None:
        """Writes a file. A reader sees all of it or none."""

    @abstractmethod
    def stream(self, key: str, offset: int = 0) -> IO[bytes]:
        """Opens a file to be read once from `offset`. Unlike `open`, it never makes a copy."""

    @abstractmethod
    def read_part(self, key: str, offset: int, length: int) -> bytes:
        """Returns `length` bytes from `offset` on: fewer at the file's end, and none past it."""

    @abstractmethod
    def write_part(self, key: str, offset: int, part: Readable) -> None:
        """Adds to an upload, which is not yet seen under its key. It is safe to repeat."""

    @abstractmethod
    def complete(self, key: str, size: int, sha256: str) -> bool:
        """Puts an upload under its key if it has this size and digest, and returns whether it did.

        The parts are removed in either case.
        """

    @abstractmethod
    def files_in(self, folder: str) -> Iterator[tuple[str, int]]:
        """Yields the key and the size of each file in a folder, at any depth."""

    @abstractmethod
    def remove(self, key: str) -> None:
        """Removes a file, or a folder with all that is in it. Neither need exist."""

    def has_digest(self, key: str, sha256: str) -> bool:
        """Returns whether the file under this key has this digest."""
        digest = hashlib.sha256()
        try:
            with closing(self.stream(key)) as file:
                while block := file.read(2**20):
                    digest.update(block)
        except FileNotFoundError:
            return False
        return digest.hexdigest() == sha256

    def all_keys(self) -> Iterator[str]:
        """Yields the key of each whole file."""
        for folder in FOLDERS:
            for key, _ in self.files_in(folder):
                if PARTIAL not in key.split("/"):
                    yield key


def store() -> Store:
    """Returns the store that `STORAGES` names."""
    configured = storages["artifacts"]
    assert isinstance(configured, Store)
    return configured


def partial_key(key: str) -> str:
    """Returns where a file's parts are kept while it is being uploaded."""
    path = PurePosixPath(key)
    return str(path.parent / PARTIAL / path.name)
