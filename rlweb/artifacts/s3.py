"""The store that `RLWEB_STORAGE_URL` chooses: a bucket on S3. It needs the `s3` extra."""

import contextlib
import errno
import hashlib
import io
from collections.abc import Iterator
from typing import IO

from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError
from storages.backends.s3 import S3Storage

from rlweb.artifacts.store import Readable, Store, partial_key

_BLOCK_BYTES = 8 * 2**20


class DamagedUpload(Exception):
    """The parts of an upload do not make up the file that was described."""


class S3Store(S3Storage, Store):
    """Keeps each part of an upload as an object, and joins the parts at the end.

    S3's own multipart upload takes no part under 5 MB, which is more than many proxies pass on.
    """

    max_memory_size = _BLOCK_BYTES
    """Past this size, `open` keeps its copy of a file on the disk."""
    transfer_config = TransferConfig(use_threads=False, multipart_chunksize=_BLOCK_BYTES)
    """With threads, boto3 would hold ten blocks in memory."""

    def put(self, key: str, content: IO[bytes]) -> None:
        self.bucket.upload_fileobj(content, self._object_name(key), Config=self.transfer_config)

    def stream(self, key: str, offset: int = 0) -> IO[bytes]:
        return self._get(key, Range=f"bytes={offset}-") if offset else self._get(key)

    def read_part(self, key: str, offset: int, length: int) -> bytes:
        if offset >= self.size(key):
            return b""
        byte_range = f"bytes={offset}-{offset + length - 1}"
        with contextlib.closing(self._get(key, Range=byte_range)) as body:
            return body.read()

    def write_part(self, key: str, offset: int, part: Readable) -> None:
        self.bucket.put_object(
            Key=self._object_name(f"{partial_key(key)}/{offset}"), Body=part.read()
        )

    def complete(self, key: str, size: int, sha256: str) -> bool:
        try:
            self.put(key, io.BufferedReader(_BlockReader(self._checked_parts(key, size, sha256))))
            is_intact = True
        except (DamagedUpload, FileNotFoundError):
            is_intact = False
        self.remove(partial_key(key))
        return is_intact

    def files_in(self, folder: str) -> Iterator[tuple[str, int]]:
        for summary in self.bucket.objects.filter(Prefix=self._object_name(f"{folder}/")):
            yield summary.key.removeprefix(self._object_name("")), summary.size

    def remove(self, key: str) -> None:
        for inner, _ in self.files_in(key):
            self.delete(inner)
        self.delete(key)

    def _object_name(self, key: str) -> str:
        return f"{self.location}/{key}" if self.location else key

    def _get(self, key: str, **options: str) -> IO[bytes]:
        try:
            return self.bucket.Object(self._object_name(key)).get(**options)["Body"]
        except ClientError as error:
            if error.response["Error"]["Code"] == "NoSuchKey":
                raise FileNotFoundError(errno.ENOENT, "No such key", key) from None
            raise

    def _checked_parts(self, key: str, size: int, sha256: str) -> Iterator[bytes]:
        """Yields an upload's bytes. An error at their end keeps S3 from making the object."""
        digest, offset = hashlib.sha256(), 0
        while offset < size:
            with contextlib.closing(self.stream(f"{partial_key(key)}/{offset}")) as body:
                data = body.read()
            if not data:
                break
            digest.update(data)
            offset += len(data)
            yield data
        if offset != size or digest.hexdigest() != sha256:
            raise DamagedUpload


class _BlockReader(io.RawIOBase):
    """Reads a series of blocks as one file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._block = blocks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if count := self._block.readinto(buffer):
            return count
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)
