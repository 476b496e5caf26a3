"""Folders and zips of code, from their contents by path."""

import io
import zipfile
from textwrap import dedent


def write_files(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(
            content if isinstance(content, bytes) else dedent(content).encode()
        )
    return folder


def zipped(files, comment=b""):
    with zipfile.ZipFile(written := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = comment
        for path, content in files.items():
            archive.writestr(path, content if isinstance(content, bytes) else dedent(content))
    return written.getvalue()
