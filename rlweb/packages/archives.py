"""Reads a package from a zip, and writes one as a zip. Nothing is unpacked onto a disk."""

import io
import re
import stat
import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from typing import Any

from django.template.defaultfilters import filesizeformat

from rlweb.packages.contents import (
    MAX_BYTES,
    MAX_DEPTH,
    Contents,
    Entry,
    File,
    Folder,
    Unacceptable,
    select,
)
from rlweb.web.zips import open_zip

MAX_ZIP_BYTES = MAX_BYTES + 10 * 1024 * 1024
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError)


def read_zip(source: bytes, *, as_is: bool = False) -> Contents:
    """Returns the package's files in a zip.

    Unless `as_is`, one folder around everything is taken away, if it is no Python package.
    """
    if len(source) > MAX_ZIP_BYTES:
        advice = "Leave out data, results and virtual environments."
        raise Unacceptable(f"The zip is larger than {filesizeformat(MAX_ZIP_BYTES)}. {advice}")
    try:
        with open_zip(io.BytesIO(source), metadata_encoding="utf-8") as archive:
            tree = _tree_of(archive)
            inner = [entry for name, entry in tree.items() if name not in ("__MACOSX", ".DS_Store")]
            is_wrapped = len(inner) == 1 and isinstance(inner[0], dict)
            if is_wrapped and not as_is and "__init__.py" not in inner[0]:
                tree = inner[0]
            contents = select(_folder(tree))
    except UnicodeDecodeError as error:
        raise Unacceptable(f"The name {error.object!r} is not UTF-8. Rename that file.") from None
    except (*_READ_ERRORS, NotImplementedError) as error:
        raise Unacceptable(f"It cannot be read as a zip: {error}.") from None
    # `git archive`, and so GitHub's download, leaves the commit there.
    if re.fullmatch(rb"[0-9a-f]{40}|[0-9a-f]{64}", archive.comment):
        contents.commit = archive.comment.decode()
    return contents


def _tree_of(archive: zipfile.ZipFile) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for member in archive.infolist():
        path = member.filename
        parts = [part for part in path.split("/") if part not in ("", ".")]
        if ".." in parts or re.match("/|[A-Za-z]:/", path):
            raise Unacceptable(f"{path[:200]} is a path outside the zip's own folder.")
        if len(parts) > MAX_DEPTH + 2:
            raise Unacceptable(f"{path[:100]} is nested more than {MAX_DEPTH} deep.")
        if member.flag_bits & 1:
            raise Unacceptable(f"{path[:200]} is encrypted. Make the zip with no password.")
        if not parts or path.endswith("/"):
            continue
        level = tree
        for part in parts[:-1]:
            level = level.setdefault(part, {}) if isinstance(level, dict) else None
        if not isinstance(level, dict) or parts[-1] in level:
            raise Unacceptable(f"{path[:200]} is in the zip twice.")
        is_link = stat.S_ISLNK(member.external_attr >> 16)
        file = File(member.file_size, partial(_content_of, archive, member))
        level[parts[-1]] = "a link" if is_link else file
    return tree


def _content_of(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Reads a member, up to its declared size.

    Asked for all of it, zipfile would inflate a member far past the size that it declares.
    """
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unacceptable(f"{member.filename[:200]} is not compressed by Deflate, as is usual.")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _folder(tree: Mapping[str, Any]) -> Folder:
    def entries() -> dict[str, Entry]:
        return {
            name: _folder(entry) if isinstance(entry, dict) else entry
            for name, entry in tree.items()
        }

    return Folder(entries)


def write_zip(files: Mapping[str, bytes], *, compressed: bool = True) -> bytes:
    how = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w", how, compresslevel=1) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return written.getvalue()
