"""Moves a fork into a scratch copy of its folders, so that nothing that it writes is an output.

Other processes may be writing in the real folders meanwhile, so nothing could be taken back.
"""

import builtins
import io
import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from trainer.outputs import folders

_COPIED_FILES = 500
_COPIED_BYTES = 16 * 2**20
"""Past either limit, a copy has links to the real files and folders."""
_WRITING = os.O_WRONLY | os.O_RDWR
_CHANGES = {"os.remove": 1, "os.rmdir": 1, "os.truncate": 1, "shutil.rmtree": 1, "os.rename": 2}
"""The audit events that change a file, with how many of their arguments are paths."""


def move_into(scratch: Path) -> None:
    """It cannot be undone, so call it only in a fork. It does nothing outside a job's folder."""
    if (top := folders.job_folder()) is None:
        return
    top, here, scratch = top.resolve(), Path.cwd(), scratch.resolve()
    real = [top] if here.is_relative_to(top) else [top, here]  # A trial has a folder of its own.
    copies = {folder: scratch / str(number) for number, folder in enumerate(real)}
    for folder, copy in copies.items():
        _copy(folder, copy, way_to=here, scratch=scratch)
    redirect = _Redirect(copies, scratch)
    os.chdir(redirect.moved(here))
    builtins.open = io.open = partial(redirect.open, io.open)
    os.mkdir = partial(redirect.mkdir, os.mkdir)
    if accessor := getattr(Path, "_accessor", None):  # Python 3.10's pathlib kept the old ones.
        accessor.open, accessor.mkdir = io.open, os.mkdir
    popen: Any = subprocess.Popen
    start = popen.__init__
    popen.__init__ = lambda process, args, *more, **options: start(
        process, redirect.command(args), *more, **options
    )
    sys.addaudithook(redirect.refuse_changes)


def _copy(folder: Path, copy: Path, way_to: Path, scratch: Path) -> None:
    waiting, files, room = deque([(folder, copy)]), _COPIED_FILES, _COPIED_BYTES
    while waiting:
        source, target = waiting.popleft()
        target.mkdir()
        with suppress(OSError):
            for path in list(source.iterdir()):
                if path.name in (folders.HIDDEN, "__pycache__") or path == scratch:
                    continue
                files -= 1
                is_copied = files > 0 and not path.is_symlink()
                if way_to.is_relative_to(path) or (is_copied and path.is_dir()):
                    waiting.append((path, target / path.name))
                    continue
                with suppress(OSError):  # It has been removed meanwhile.
                    if is_copied and path.is_file() and (size := path.stat().st_size) <= room:
                        room -= size
                        shutil.copy(path, target)
                    else:
                        (target / path.name).symlink_to(path)


class _Redirect:
    """Covers what the current folder does not: absolute paths, and the links in a copy."""

    def __init__(self, copies: dict[Path, Path], scratch: Path) -> None:
        self._copies, self._scratch = copies, scratch

    def _real_folder(self, path: Path) -> Path | None:
        if path.is_relative_to(self._scratch):
            return None
        return next((folder for folder in self._copies if path.is_relative_to(folder)), None)

    def moved(self, path: Path) -> Path:
        folder = self._real_folder(path)
        return self._copies[folder] / path.relative_to(folder) if folder else path

    def _to_write(self, path: Path) -> Path:
        """Returns where to write in the place of a real file."""
        moved = self.moved(path)
        if self._real_folder(moved.resolve()):  # The copy only has a link to it.
            return Path(os.devnull)
        moved.parent.mkdir(parents=True, exist_ok=True)
        return moved

    def open(
        self, real_open: Callable[..., Any], file: Any, mode: str = "r", *a: Any, **k: Any
    ) -> Any:
        if not isinstance(file, int) and self._real_folder(path := _resolved(file)):
            if set(mode) & set("wax+"):
                file = self._to_write(path)
            elif self.moved(path).exists():
                file = self.moved(path)
        return real_open(file, mode, *a, **k)

    def mkdir(self, real_mkdir: Callable[..., None], path: Any, *a: Any, **k: Any) -> None:
        """A real folder that is left empty would tell the run that its contents have been made."""
        if self._real_folder(wanted := _resolved(path)) and not wanted.exists():
            self._to_write(wanted / "any file")
        else:
            real_mkdir(path, *a, **k)

    def command(self, args: Any) -> Any:
        """Moves a program's output, such as ffmpeg's video, if it is given by its whole path."""
        if isinstance(args, str | bytes | os.PathLike):
            return args
        return [self._argument(argument) for argument in args]

    def _argument(self, argument: Any) -> Any:
        path = Path(os.fsdecode(argument))
        if not self._real_folder(path):
            return argument
        if not path.exists():
            return str(self._to_write(path))
        return str(self.moved(path)) if self.moved(path).exists() else argument

    def refuse_changes(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Raises PermissionError for any other way in which Python would change a real file."""
        count = int(bool(arguments[2] & _WRITING)) if event == "open" else _CHANGES.get(event, 0)
        for path in arguments[:count]:
            if not isinstance(path, int) and self._real_folder(_resolved(path)):
                raise PermissionError(f"Random play may not change {path}.")


def _resolved(path: Any) -> Path:
    return Path(os.fsdecode(path)).resolve()
