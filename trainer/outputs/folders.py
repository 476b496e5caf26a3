"""A folder on this node in which the user's code writes: what is new in it, and its bytes.

Ray unpacks a job's package on each node, and starts the job's processes there. The first of them
lists what the folder holds, in a hidden folder of rlweb's. Whatever differs later is an output.
"""

import json
import os
import secrets
import stat
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trainer.user_code import FOLDER_PREFIX

HIDDEN = ".rlweb"
LOGDIRS = f"{HIDDEN}/logdirs"
"""Where the Algorithm of a spec makes its `logdir`."""
MAX_SCANNED = 100_000
"""A scan ends after this many files, which is more than a run may keep."""
PART_BYTES = 4 * 2**20
_RAY_PREFIX = "_ray_pkg_"
_SKIPPED = {HIDDEN, "__pycache__"}


class Entry(NamedTuple):
    """A path in a folder, as it was at one moment."""

    path: str
    size: int
    modified_ns: int
    inode: int
    is_regular: bool

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "Entry":
        modified_ns, is_regular = max(status.st_mtime_ns, 0), stat.S_ISREG(status.st_mode)
        return cls(path, status.st_size, min(modified_ns, 2**63 - 1), status.st_ino, is_regular)

    @property
    def version(self) -> list[int]:
        return [self.size, self.modified_ns]


def job_folder() -> Path | None:
    """Returns the folder that this process's job has on this node, or None outside such a job."""
    for start in (".", *sys.path):  # A trial, or the user's code, may have left it.
        with suppress(OSError):
            if folder := job_folder_around(Path(start).absolute()):
                return folder
    return None


def job_folder_around(path: Path) -> Path | None:
    unpacked = (folder for folder in (path, *path.parents) if folder.name.startswith(_RAY_PREFIX))
    return next((folder for folder in unpacked if job_of(folder)), None)


def job_of(folder: Path) -> str:
    """Returns a name that only this folder's job has, or none if the folder is no job's.

    A script may give Ray a `working_dir` of its own. That copy holds the job's name too.
    """
    if folder.name.startswith(FOLDER_PREFIX):
        return folder.name
    return next((found.name for found in (folder / HIDDEN).glob(f"{FOLDER_PREFIX}*")), "")


def state_of(folder: Path) -> Path:
    """Returns where rlweb keeps what it knows of a job's folder. A copy of that has another."""
    return folder / HIDDEN / folder.name


def mark(folder: Path) -> str:
    """Lists what a job's folder holds, unless another process was first. Returns its identity."""
    state = state_of(folder)
    if not (state / "identity").exists():
        draft = state.with_name(f"draft-{secrets.token_hex(8)}")
        draft.mkdir(parents=True)
        (draft / "identity").write_text(secrets.token_hex(16))
        (draft / "given").write_text(json.dumps({e.path: e.version for e in entries_in(folder)}))
        with suppress(OSError):  # The first to arrive wins, before any code of its user runs.
            draft.rename(state)
    return (state / "identity").read_text()


def disown(folder: Path, entries: Iterable[Entry]) -> None:
    """Keeps these files from being outputs, unless they change again."""
    draft = state_of(folder) / "draft"
    draft.write_text(json.dumps(_given(folder) | {entry.path: entry.version for entry in entries}))
    draft.replace(draft.with_name("given"))


def _given(folder: Path) -> dict[str, list[int]]:
    try:
        return json.loads((state_of(folder) / "given").read_bytes())
    except FileNotFoundError:  # It is a trial's folder or a logdir, which begins empty.
        return {}


def scan(folder: Path, *, skips_checkpoints: bool = False, is_last: bool = False) -> list[Entry]:
    """Returns the outputs in a folder, the oldest first."""
    paused = state_of(folder) / "paused"
    was_paused = paused.exists()
    found = list(entries_in(folder, ("", LOGDIRS), skips_checkpoints=skips_checkpoints))
    if not is_last and (was_paused or paused.exists()):
        return []
    given = _given(folder)
    outputs = (entry for entry in found if given.get(entry.path) != entry.version)
    return sorted(outputs, key=lambda entry: (entry.modified_ns, entry.path))


def entries_in(
    folder: Path, tops: Iterable[str] = ("",), *, skips_checkpoints: bool = False
) -> Iterator[Entry]:
    """Yields all but folders, from the top down. It follows no link, and opens no file."""
    waiting, count = deque(tops), 0
    while waiting and count < MAX_SCANNED:
        parent = waiting.popleft()
        try:
            with os.scandir(folder / parent) as listing:
                children = list(listing)
        except OSError:  # It has been removed meanwhile, or may not be read.
            continue
        if parent and skips_checkpoints and _is_a_checkpoint({child.name for child in children}):
            continue
        for child in children[: MAX_SCANNED - count]:
            path = f"{parent}/{child.name}" if parent else child.name
            with suppress(OSError):
                if not child.is_dir(follow_symlinks=False):
                    count += 1
                    yield Entry.of(path, child.stat(follow_symlinks=False))
                elif child.name not in _SKIPPED:
                    waiting.append(path)


def _is_a_checkpoint(names: set[str]) -> bool:
    """Returns whether it is an Algorithm's, on the new API stack. RLlib writes this file first."""
    return "rllib_checkpoint.json" in names and "policies" not in names


def read(folder: Path, path: str, offset: int) -> tuple[Entry, bytes]:
    """Returns a file as it is now, with a part of it. It never waits, as it would for a FIFO."""
    descriptor = os.open(folder / path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        entry = Entry.of(path, os.fstat(descriptor))
        length = min(PART_BYTES, max(entry.size - offset, 0))
        return entry, os.pread(descriptor, length, offset) if entry.is_regular else b""
    finally:
        os.close(descriptor)
