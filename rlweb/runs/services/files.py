"""The files that jobs upload: received in parts, claimed by an event, and in the end removed.

Uploads take no part in the transaction that stores events, which only looks for their rows.
"""

import io
from pathlib import Path

from django.db import transaction

from rlweb.artifacts.locks import unless_backing_up
from rlweb.artifacts.store import PARTIAL, Readable, store
from rlweb.runs.models import Discarded, Job, Upload
from trainer.report.events import SentFile


def key_of(job: Job, name: str) -> str:
    return (job.folder / name).as_posix()


def receive_part(job: Job, name: str, offset: int, part: Readable) -> None:
    store().write_part(key_of(job, name), offset, part)


def complete_upload(job: Job, sent: SentFile) -> bool:
    """Returns whether the parts made up this file, which is then stored. It is safe to repeat."""
    key = key_of(job, sent.name)
    uploaded = job.uploads.filter(name=sent.name, sha256=sent.sha256, size=sent.size)
    if uploaded.exists():
        return True
    if job.checkpoints.filter(path=key, is_trusted=True).exists():
        return False  # A file that has been trusted must not change.
    if not sent.size:  # An empty file comes with no part.
        store().write_part(key, 0, io.BytesIO())
    # An earlier request may have joined the parts, and then failed to write the row.
    if store().complete(key, sent.size, sent.sha256) or store().has_digest(key, sent.sha256):
        described = {"sha256": sent.sha256, "size": sent.size}
        Upload.objects.update_or_create(job=job, name=sent.name, defaults=described)
    return uploaded.exists()


def claim(job: Job, sent: SentFile) -> str | None:
    """Returns the key of the file that an event names, or None if it did not arrive whole."""
    uploaded = job.uploads.filter(name=sent.name, sha256=sent.sha256, size=sent.size)
    return key_of(job, sent.name) if uploaded.update(is_claimed=True) else None


def discard_unclaimed(job: Job) -> None:
    """Discards what a job that has ended had uploaded with no event to follow."""
    discard(job.folder / PARTIAL)
    for upload in job.uploads.filter(is_claimed=False):
        discard(key_of(job, upload.name))
        upload.delete()


def discard(key: str | Path) -> None:
    """Removes a file or a folder once this transaction is committed and no backup is being made."""
    Discarded.objects.create(path=str(key))
    transaction.on_commit(remove_discarded, robust=True)


def remove_discarded() -> None:
    if not Discarded.objects.exists():
        return
    with unless_backing_up() as may_remove:
        if may_remove:
            for discarded in Discarded.objects.all():
                store().remove(discarded.path)
                discarded.delete()
