"""Reads stored files: the start of one for a preview, or all as a zip."""

import codecs
import csv
import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath
from typing import IO

from rlweb.artifacts.downloads import content_type_of
from rlweb.artifacts.store import store
from rlweb.files.models import File
from rlweb.web.zips import Pipe

PREVIEW_BYTES = 100_000
PREVIEW_ROWS, PREVIEW_COLUMNS = 200, 50
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class Preview:
    kind: str
    """One of image, video, table, text, empty, binary and missing."""
    text: str = ""
    rows: list[list[str]] = field(default_factory=list)
    is_partial: bool = False


def opened(file: File) -> IO[bytes]:
    """Opens a file's latest version, which may be later than its row was read."""
    while True:
        try:
            return store().stream(file.key)
        except FileNotFoundError:
            if not File.objects.filter(pk=file.pk).exclude(key=file.key).exists():
                raise
            file.refresh_from_db()


def preview_of(file: File) -> Preview:
    if not file.size:
        return Preview("empty")
    if (kind := content_type_of(file.path).partition("/")[0]) in ("image", "video"):
        return Preview(kind)
    try:
        with closing(opened(file)) as stream:
            start = stream.read(PREVIEW_BYTES)
    except FileNotFoundError:
        return Preview("missing")
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = start.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if "\0" in text or text.count("\N{REPLACEMENT CHARACTER}") > 1 + len(text) / 10:
        return Preview("binary")
    if is_partial := file.size > len(start):
        text = text.rpartition("\n")[0] or text
    if PurePosixPath(file.path).suffix.lower() in (".csv", ".tsv") and text.strip():
        return _table(text, is_partial=is_partial)
    return Preview("text", text, is_partial=is_partial)


def _table(text: str, *, is_partial: bool) -> Preview:
    delimiter = max(",\t;", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    rows = list(islice(filter(None, reader), PREVIEW_ROWS + 1))
    is_partial |= len(rows) > PREVIEW_ROWS or any(len(row) > PREVIEW_COLUMNS for row in rows)
    shown = [row[:PREVIEW_COLUMNS] for row in rows[:PREVIEW_ROWS]]
    return Preview("table", rows=shown, is_partial=is_partial)


def zip_of(files: Mapping[str, File]) -> Iterator[bytes]:
    """Yields a zip as it is written. It names any file that the store has lost in its comment."""
    pipe, missing = Pipe(), []
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, file in files.items():
            try:
                source = opened(file)
            except FileNotFoundError:
                missing.append(name)
                continue
            member = zipfile.ZipInfo(name, file.stored_at.timetuple()[:6])
            member.file_size, member.external_attr = file.size, 0o100644 << 16
            if content_type_of(name).startswith(("text/", "application/json")):
                member.compress_type = zipfile.ZIP_DEFLATED
            with closing(source), archive.open(member, "w") as copy:
                while block := source.read(_BLOCK_BYTES):
                    copy.write(block)
                    yield pipe.take()
        if missing:
            archive.comment = f"Missing from rlweb's store: {', '.join(missing)}".encode()[:60_000]
    yield pipe.take()
