"""The files that the user's code holds open in this process."""

import gc
import io
from contextlib import suppress
from pathlib import Path

import psutil

from trainer.outputs import folders

_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def held_in(folder: Path) -> set[str]:
    """Returns the paths, within the folder, that this process has open."""
    top = folder.resolve()
    paths = (Path(file.path) for file in psutil.Process().open_files())
    return {path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top)}


def flush(_: object = None) -> None:
    """Writes out what they buffer. Ray kills an actor, so Python never would."""
    if (folder := folders.job_folder()) is None or not held_in(folder):
        return
    gc.unfreeze()  # Frozen objects are not listed.
    for file in gc.get_objects():
        if issubclass(type(file), _BUFFERED):
            with suppress(OSError, ValueError):
                file.flush()
