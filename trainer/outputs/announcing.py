"""Tells a job's driver of the folders that it cannot know, through notes that Ray holds.

They are those of other nodes, of Tune's trials, and of a script's Algorithms.
"""

import hashlib
import json
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from trainer.outputs import folders
from trainer.ray_internals import mailbox

_HOME, _ORIGIN = "home", "origin"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """A folder to keep the files of."""

    identity: str
    path: str
    host: str
    node: str = ""
    """Ray's id of its node. It is empty on the driver's."""
    prefix: str = ""
    """What its paths are listed under."""
    owner: str = ""
    """As in `OutputFile`."""


def settle(folder: Path) -> Place:
    """Marks the job's folder as the driver's own."""
    identity = folders.mark(folder)
    (folders.state_of(folder) / _HOME).touch()
    return Place(identity, str(folder), socket.gethostname())


def announced(job: str) -> list[Place]:
    """Returns the places that have been announced since the last call, the oldest first."""
    return [Place(**json.loads(note)) for note in mailbox.take(job)]


def enter_worker() -> None:
    """Runs in each of the job's workers as it starts, before any code of the user's."""
    with _never_failing():
        folder = folders.job_folder()
        if folder is None or _is_home(folder):
            return
        prefix = ""
        if folders.job_of(folder) != folder.name:  # It is the script's own `working_dir`.
            origin = Path((folder / folders.HIDDEN / folders.job_of(folder) / _ORIGIN).read_text())
            top = folders.job_folder_around(origin)
            assert top
            if _is_home(top):  # Ray may remove the copy as soon as the script ends.
                os.chdir(origin)
                sys.path.insert(0, str(origin))
                return
            prefix = "".join(f"{part}/" for part in origin.relative_to(top).parts)
        _announce(folder, folders.mark(folder), folder, prefix=prefix)


def before_upload(working_dir: object) -> None:
    """Leaves the job's name in a folder that a script gives to Ray as its `working_dir`.

    Ray names the copies by their content, so no other job then shares them.
    """
    with _never_failing():
        path = Path(working_dir).resolve() if isinstance(working_dir, str | Path) else None
        if path and path.is_dir() and (top := folders.job_folder_around(path)):
            stamp = path / folders.HIDDEN / folders.job_of(top)
            stamp.mkdir(parents=True, exist_ok=True)
            (stamp / _ORIGIN).write_text(str(path))


def announce_for_run(path: str, token: str, prefix: str = "") -> None:
    """Has a folder of this node kept with the run, of a script, that reports with this token."""
    with _never_failing():
        if folder := folders.job_folder():
            identity = _digest(f"{folders.mark(folder)} {path}")[:32]
            _announce(folder, identity, Path(path), prefix=prefix, owner=_digest(token))


def _announce(folder: Path, identity: str, path: Path, prefix: str, owner: str = "") -> None:
    import ray

    node = "" if _is_home(folder) else ray.get_runtime_context().get_node_id()
    place = Place(identity, str(path), socket.gethostname(), node, prefix, owner)
    mailbox.put(folders.job_of(folder), json.dumps(asdict(place)))


def _is_home(folder: Path) -> bool:
    return (folders.state_of(folder) / _HOME).exists()


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception:  # Whatever it is, training goes on.
        _log.exception("rlweb may not keep the files that this process writes.")
