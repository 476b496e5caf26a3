"""Opens zips that were made on any system."""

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
