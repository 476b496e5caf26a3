"""The contents of packages' files, each stored once under its digest."""

import io
from collections.abc import Collection
from contextlib import closing

from rlweb.artifacts.store import CODE, store


def key_of(digest: str) -> str:
    return f"{CODE}/{digest[:2]}/{digest}"


def read(digest: str) -> bytes:
    with closing(store().stream(key_of(digest))) as file:
        return file.read()


def write(digest: str, content: bytes) -> None:
    if not store().exists(key_of(digest)):
        store().put(key_of(digest), io.BytesIO(content))


def keep_only(digests: Collection[str]) -> None:
    for key, _ in store().files_in(CODE):
        if key.rpartition("/")[2] not in digests:
            store().delete(key)
