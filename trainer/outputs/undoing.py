"""Takes back what an environment writes while a job steps and closes it, before training begins.

That copy lives in the process that then trains, and so it must work in the real folder: a log
that it opens, or a file that it generates, may be opened or generated only once.
"""

import gc
import os
from contextlib import suppress
from pathlib import PurePosixPath

from trainer.outputs import folders, open_files

_RECORDS = {
    *("", ".txt", ".log", ".out", ".csv", ".tsv", ".jsonl", ".ndjson"),
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".mp4", ".webm", ".avi"),
}
"""Logs, pictures and videos. A file of another type may be one that later copies read."""
_BACKUP_BYTES = 32 * 2**20


class EnvironmentCheck:
    """No file is sent from its creation until `undo`, or until the job ends.

    Create it once the environment has been built and reset. What that writes must stay: it may be
    data that is unpacked only if its folder is missing.
    """

    def __init__(self) -> None:
        self._folder = folder = folders.job_folder()
        if folder is None:
            return
        folders.mark(folder)
        (folders.state_of(folder) / "paused").touch()
        self._before = {entry.path: entry for entry in folders.entries_in(folder)}
        self._contents: dict[str, bytes] = {}
        room = _BACKUP_BYTES
        for entry in sorted(filter(_is_a_record, self._before.values()), key=lambda e: e.size):
            if (room := room - entry.size) >= 0:
                with suppress(OSError):
                    self._contents[entry.path] = (folder / entry.path).read_bytes()

    def undo(self) -> None:
        """Puts records back as they were. Other files count only if the run changes them again."""
        if (folder := self._folder) is None:
            return
        if held := open_files.held_in(folder):
            gc.collect()  # The environment may have left a file for the collector to close.
            held = open_files.held_in(folder)
        left = []
        for entry in list(folders.entries_in(folder)):
            before = self._before.get(entry.path)
            if entry != before and (entry.path in held or not self._put_back(entry, before)):
                left.append(entry)
        if left:
            folders.disown(folder, left)
        (folders.state_of(folder) / "paused").unlink(missing_ok=True)

    def _put_back(self, entry: folders.Entry, before: folders.Entry | None) -> bool:
        assert self._folder
        path = self._folder / entry.path
        if not _is_a_record(entry) or (before and entry.path not in self._contents):
            return False
        try:
            if before is None:
                path.unlink()
            else:
                path.write_bytes(self._contents[entry.path])
                os.utime(path, ns=(before.modified_ns, before.modified_ns))
        except OSError:
            return False
        return True


def _is_a_record(entry: folders.Entry) -> bool:
    return entry.is_regular and PurePosixPath(entry.path).suffix.lower() in _RECORDS
