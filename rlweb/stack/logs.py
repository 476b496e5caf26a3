"""Keeps the logs of the parts, and Ray's own, from growing while they are written."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

MAX_BYTES = 10 * 2**20
KEPT_S = 600
"""How long Ray's logs of a job or a worker outlast it. A run's own log is in the database."""
_OF_ONE_JOB_OR_WORKER = (
    "worker-*",
    "python-core-*",
    "job-driver-*",
    "runtime_env_setup-*",
    "jobs/*",
    "old/*",
    "events/event_CORE_WORKER_*",
    "export_events/event_EXPORT_TASK_*",
    "../runtime_resources/working_dir_files/*.lock",  # Ray removes a job's code, but not this.
)


def rotate(log: Path) -> None:
    """Moves the end of a log that has grown too large to `NAME.old.log`.

    The file itself is emptied rather than renamed, since its part holds it open and appends.
    """
    if _is_too_large(log):
        with suppress(OSError), log.open("rb") as file:  # On a full disk, it is only emptied.
            file.seek(-MAX_BYTES, os.SEEK_END)
            log.with_suffix(".old.log").write_bytes(file.read(MAX_BYTES))
        with suppress(OSError):
            os.truncate(log, 0)


def trim_ray_logs(folder: Path, writers: Iterable[psutil.Process]) -> None:
    """Removes the logs of jobs and workers that have ended, and cuts any that is too large."""
    folder = folder.resolve()
    logs = (log for pattern in _OF_ONE_JOB_OR_WORKER for log in folder.glob(pattern))
    if idle := set(filter(_is_idle, logs)):
        # Ray's agent never closes the log of a runtime env that it has set up.
        in_use = {log for log in _open_in(writers) if not log.match("runtime_env_setup-*")}
        for log in idle - in_use:
            with suppress(OSError):
                os.truncate(log, 0)  # Ray's log monitor holds it open, and with it the space.
                log.unlink()
    for log in filter(_is_too_large, folder.rglob("*")):
        with suppress(OSError):
            _cut_to_its_end(log)


def _cut_to_its_end(log: Path) -> None:
    """Cuts a log to its end, which Ray may not have relayed yet, and which has any traceback."""
    with log.open("a+b") as file:
        file.seek(0)
        first_line = file.readline(100)  # A worker's names its job.
        file.seek(-MAX_BYTES // 10, os.SEEK_END)
        end = file.read().partition(b"\n")[2]
        file.truncate(len(first_line))
        file.write(end)


def remove_old_sessions(temp_dir: Path) -> None:
    """Removes the folders of Ray's earlier starts, but for the logs of the last one.

    Those tell why it ended.
    """
    sessions = sorted(temp_dir.glob("session_[0-9]*"))
    for folder in (*sessions[:-1], *(last / "runtime_resources" for last in sessions[-1:])):
        shutil.rmtree(folder, ignore_errors=True)


def _is_too_large(log: Path) -> bool:
    try:
        return log.stat().st_size > MAX_BYTES
    except OSError:
        return False


def _is_idle(log: Path) -> bool:
    try:
        return time.time() - log.stat().st_mtime > KEPT_S
    except OSError:
        return False


def _open_in(processes: Iterable[psutil.Process]) -> set[Path]:
    paths: set[Path] = set()
    for process in processes:
        with suppress(psutil.Error):
            paths.update(Path(file.path) for file in process.open_files())
    return paths
