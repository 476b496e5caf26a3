"""Child processes, and all that they start, tracked by id so that none is left behind."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from rlweb.datafolder import write_privately

_GRACE_S = 10


@dataclass
class ChildProcess:
    """The process of one part of rlweb: the broker, Ray, the web server or the worker."""

    name: str
    command: Sequence[str]
    log: Path
    is_ready: Callable[[], bool]
    detail: str = ""
    environment: Mapping[str, str] | None = None
    pass_fds: Sequence[int] = ()
    may_hang: bool = False
    """Whether it is restarted if it stays unready, as well as if it exits."""
    process: "subprocess.Popen[bytes] | None" = None
    family: set[psutil.Process] = field(default_factory=set)

    def start(self) -> None:
        with self.log.open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only us, and we end things in order.
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                env=self.environment,
                pass_fds=self.pass_fds,
                start_new_session=True,
            )
        self.family = {psutil.Process(self.process.pid)}

    @property
    def has_exited(self) -> bool:
        return self.process is None or self.process.poll() is not None

    def note_descendants(self) -> None:
        """Records the processes that it has started.

        Call it often: once its parent has died, a process can no longer be traced to this part.
        """
        self.family = with_descendants(self.family)

    def end(self) -> None:
        self.note_descendants()
        if self.process:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(_GRACE_S)
            self.family |= in_session(self.process.pid)  # Orphans that were not noted in time.
        kill(self.family)
        self.process = None


def in_session(session: int) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.NoSuchProcess):
            if pid and os.getsid(pid) == session:
                found.add(psutil.Process(pid))
    return found


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def with_descendants(processes: Collection[psutil.Process]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in sorted(processes, key=psutil.Process.create_time):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process not in found and process.is_running():
                found |= {process, *process.children(recursive=True)}
    return found


def kill(processes: Collection[psutil.Process]) -> None:
    """Kills the processes and their descendants.

    psutil tells a process from a later one with the same id, and leaves that one alone.
    """
    family = with_descendants(processes)
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(family, timeout=3)


def record(path: Path, parts: Collection[ChildProcess], runtime: Path) -> None:
    """Writes down the parts' processes, for the next start to end if this one is killed."""
    alive = sorted(
        [process.pid, process.create_time()] for part in parts for process in part.family
    )
    noted = {"folder": _identity(path.parent), "runtime": str(runtime), "processes": alive}
    with contextlib.suppress(OSError):  # A full disk must not end the parts.
        if not path.exists() or json.loads(path.read_text()) != noted:
            write_privately(path, json.dumps(noted))


def clean_up_after(path: Path) -> None:
    """Kills the processes that an earlier start recorded and left behind.

    A copy of a live data folder has the record too, and must leave the original alone.
    """
    if not path.exists():
        return
    noted = json.loads(path.read_text())
    if noted["folder"] == _identity(path.parent):
        left = []
        for pid, started_at in noted["processes"]:
            with contextlib.suppress(psutil.NoSuchProcess):
                if (process := psutil.Process(pid)).create_time() == started_at:
                    left.append(process)
        kill(left)
        shutil.rmtree(noted["runtime"], ignore_errors=True)
    path.unlink()


def _identity(folder: Path) -> list[int]:
    """Returns a folder's device and inode, which stay the same if it is renamed."""
    return [folder.stat().st_dev, folder.stat().st_ino]
