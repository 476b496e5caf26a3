"""Opens zips that were made on any system, and streams those that are being written."""

import io
import zipfile
from pathlib import Path
from typing import IO


def open_zip(source: Path | IO[bytes], metadata_encoding: str | None = None) -> zipfile.ZipFile:
    """Returns the zip with `/` in its paths. Windows PowerShell writes them with backslashes."""
    archive = zipfile.ZipFile(source, metadata_encoding=metadata_encoding)
    for member in archive.infolist():
        member.filename = member.filename.replace("\\", "/")
    archive.NameToInfo = {member.filename: member for member in archive.infolist()}
    return archive


class Pipe(io.RawIOBase):
    """Holds what is written until it is taken. It cannot seek, and so `zipfile` does not."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written += data
        return len(data)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken
