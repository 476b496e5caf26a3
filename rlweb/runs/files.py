"""The files that jobs send: put together, made durable, and in the end removed."""

import base64
import contextlib
import hashlib
import os
import shutil
from pathlib import Path

from django.conf import settings
from django.db import transaction

from rlweb.datafolder import unless_backing_up
from rlweb.runs.models import Discarded, Job
from trainer.report.events import FilePiece, SentFile

PARTIAL = "partial"
"""The folder, within a job's, of files that are not whole yet."""


def receive(job: Job, piece: FilePiece) -> None:
    """Safe to repeat. It is on the disk before the job is told so."""
    path = settings.DATA_DIR / job.folder / PARTIAL / piece.name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    with path.open("r+b") as file:
        file.seek(piece.offset)
        file.write(base64.b64decode(piece.data))
        file.flush()
        os.fsync(file.fileno())


def seal(job: Job, sent: SentFile, *, by_size: bool = False) -> str | None:
    """Its path, relative to the data folder; None if it is not what was sent. Safe to repeat.

    With `by_size` the file is not read, which for gigabytes would hold the write lock too long.
    """
    is_intact = _has_size if by_size else _has_digest
    whole = settings.DATA_DIR / job.folder / sent.name
    partial = whole.parent / PARTIAL / sent.name
    if is_intact(partial, sent):
        partial.replace(whole)
        folder = os.open(whole.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    elif not is_intact(whole, sent):
        partial.unlink(missing_ok=True)
        return None
    partial.unlink(missing_ok=True)  # Pieces that were sent again.
    return (job.folder / sent.name).as_posix()


def _has_size(path: Path, sent: SentFile) -> bool:
    return path.is_file() and path.stat().st_size == sent.size


def _has_digest(path: Path, sent: SentFile) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sent.sha256
    return False


def discard(path: str | Path) -> None:
    """It goes once this transaction is in, and no backup is being made."""
    Discarded.objects.create(path=str(path))
    transaction.on_commit(remove_discarded, robust=True)


def remove_discarded() -> None:
    with unless_backing_up(settings.DATA_DIR) as may_remove:
        for each in Discarded.objects.all() if may_remove else ():
            path = settings.DATA_DIR / each.path
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
            each.delete()
