"""Stores the files that a job reports, within its run's limits."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Count, Sum

from rlweb.files.models import File, Omission
from rlweb.runs.models.jobs import SCRIPT_FOLDERS, Job
from rlweb.runs.services import files as uploads
from rlweb.runs.services import logs
from trainer.report.outputs import MAX_PATH, OutputFile

_FAULTS = {
    "special": "Links, pipes, sockets and devices are not kept.",
    "unreadable": "The job could not read or send a file.",
    "long": f"A path may have {MAX_PATH} characters.",
    "secret": "A file with such a name may hold secrets, and all of the project could read it.",
}


@transaction.atomic
def receive(job: Job, reported: Iterable[OutputFile]) -> list[int]:
    """Stores those that have been uploaded, and returns the positions of the others to upload.

    It is safe to repeat.
    """
    job = Job.objects.select_for_update().get(pk=job.pk)
    shelves: dict[str, _Shelf | None] = {}
    wanted = []
    for position, output in enumerate(reported):
        if output.owner not in shelves:
            shelves[output.owner] = _shelf_of(job, output.owner)
        if (shelf := shelves[output.owner]) and shelf.receive(output):
            wanted.append(position)
    return wanted


def _shelf_of(job: Job, owner: str) -> "_Shelf | None":
    """Returns None for a run of a script that has been deleted meanwhile."""
    if not owner:
        return _Shelf(job, job.run_id)
    run_id = job.children.filter(token_digest=owner).values_list("run", flat=True).first()
    return _Shelf(job, run_id) if run_id else None


class _Shelf:
    """The files that one set of limits covers: a run's, or those of a script's own folder."""

    def __init__(self, job: Job, run_id: int | None) -> None:
        self._job, self._run_id = job, run_id
        kept = File.objects.filter(run=run_id) if run_id else job.files.filter(run=None)
        used = kept.aggregate(count=Count("pk"), size=Sum("size", default=0))
        self._count, self._bytes = used["count"], used["size"]
        self._omissions = {
            omission.reason: omission for omission in Omission.objects.filter(job=job, run=run_id)
        }

    def receive(self, output: OutputFile) -> bool:
        """Returns whether the job is to upload it."""
        file = self._job.files.filter(folder=output.folder, path=output.path).first()
        if output.file is None:
            is_known = file and (file.size, file.modified_ns) == (output.size, output.modified_ns)
            if is_known and not output.fault:
                return False
            return self._admit(output, output.size, file)
        if file and file.key == uploads.key_of(self._job, output.file.name):
            return False
        if (key := uploads.claim(self._job, output.file)) is None:
            self._omit(output.path, _FAULTS["unreadable"], file)
            return False
        self._job.uploads.filter(name=output.file.name).delete()
        if not self._admit(output, output.file.size, file):
            uploads.discard(key)
            return False
        if file:
            uploads.discard(file.key)
        file = file or File(job=self._job, run_id=self._run_id, folder=output.folder)
        file.node, file.path, file.modified_ns = output.node, output.path, output.modified_ns
        file.key, file.size, file.sha256 = key, output.file.size, output.file.sha256
        file.is_outdated = False
        file.save()
        self._no_longer_omit(output.path)
        return False

    def _admit(self, output: OutputFile, size: int, file: File | None) -> bool:
        """Counts a version against the limits if it fits, and otherwise says why it does not."""
        count, total = self._count + (file is None), self._bytes + size - (file.size if file else 0)
        whose = "A run" if self._run_id else "A script's folder"
        if output.fault:
            reason = _FAULTS[output.fault]
        elif size > settings.FILE_BYTES:
            reason = f"The limit for one file is {settings.FILE_BYTES // 10**6:,} MB."
        elif file is None and count > settings.FILES_PER_RUN:
            reason = (
                f"{whose} may keep {settings.FILES_PER_RUN:,} files, and that limit is reached."
            )
        elif total > max(self._bytes, settings.FILE_BYTES_PER_RUN):
            most = settings.FILE_BYTES_PER_RUN // 10**6
            reason = f"{whose} may keep {most:,} MB of files, and that limit is reached."
        else:
            self._count, self._bytes = count, total
            return True
        self._omit(output.path, reason, file)
        return False

    def _omit(self, path: str, reason: str, earlier: File | None) -> None:
        """Names the path on the page. The log gets one line for each reason."""
        if earlier and not earlier.is_outdated:
            File.objects.filter(pk=earlier.pk).update(is_outdated=True)
        if (omission := self._omissions.get(reason)) is None:
            omission = Omission(job=self._job, run_id=self._run_id, reason=reason)
            self._omissions[reason] = omission
            what = f"The latest version of {path}" if earlier else path
            logs.append(self._job, f"rlweb: {what} is not kept. {reason} See the Files tab.\n")
        if path in omission.paths or omission.has_more:
            return
        if len(omission.paths) < Omission.MOST_NAMED:
            omission.paths.append(path)
        else:
            omission.has_more = True
        omission.save()

    def _no_longer_omit(self, path: str) -> None:
        for omission in self._omissions.values():
            if path in omission.paths and not omission.has_more:
                omission.paths.remove(path)
                omission.save()


def discard_with_row(instance: File, **_: Any) -> None:
    """A script's files lie in no run's folder, and so would not go with one."""
    if instance.key.startswith(SCRIPT_FOLDERS):
        uploads.discard(instance.key)
