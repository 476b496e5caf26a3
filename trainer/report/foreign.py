"""Inspects and packs checkpoints that RLlib wrote outside rlweb. It never unpickles them."""

import pickletools
import re
import shutil
import zipfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO

Entry = Path | zipfile.Path
"""A file or a folder, on disk or in a zip."""

MODULES = "learner_group/learner/rl_module"
STATE = "algorithm_state.pkl"
NORMALIZER = "MeanStdFilter"
_MAX_DEPTH = 10
_SUPPORTED_CONNECTORS = re.compile(
    rf"{NORMALIZER}|FlattenObservations|Add(Observations|States)FromEpisodesToBatch|GetActions"
    r"|AddTimeDimToBatchAndZeroPad|AgentToModuleMapping|(Un)?Batch(To)?IndividualItems"
    r"|NumpyToTensor|TensorToNumpy|ModuleToAgentUnmapping|RemoveSingleTsTimeRankFromBatch"
    r"|NormalizeAndClipActions|ListifyDataForVectorEnv"
)
"""Matches the connectors that a spec can build again."""


def is_new_api_stack(folder: Entry) -> bool:
    return (folder / STATE).is_file() and (folder / MODULES).is_dir()


def iteration_of(folder: Entry) -> int | None:
    """Returns a checkpoint's iteration, which is the last value in the Algorithm's pickled state.

    The folder's name does not give it, since Tune numbers its checkpoints 0, 1, 2 and so on.
    """
    with (folder / STATE).open("rb") as file:
        try:
            operations = (
                (opcode.name, argument)
                for opcode, argument, _ in pickletools.genops(file)
                if opcode.name != "FRAME"
            )
            name, value = deque(operations, maxlen=3)[0]  # SETITEMS and STOP follow it.
        except (ValueError, MemoryError):
            return None
    return value if name.startswith("BININT") else None


def pack(folder: Entry, archive: Path) -> Path:
    """Writes the folder to a zip, without its hidden files, and returns the zip's path."""
    with zipfile.ZipFile(archive, "w") as packed:
        for name, file in _files_in(folder):
            with file.open("rb") as source, packed.open(name, "w", force_zip64=True) as copy:
                shutil.copyfileobj(source, copy)
    return archive


def _files_in(folder: Entry, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    for entry in folder.iterdir():
        if entry.name.startswith("."):
            continue
        if entry.is_file():
            yield prefix + entry.name, entry
        elif entry.is_dir() and prefix.count("/") < _MAX_DEPTH:
            yield from _files_in(entry, f"{prefix}{entry.name}/")


def connectors_in(archive: IO[bytes]) -> set[str]:
    """Returns the class names of a checkpoint's connectors, for each of which it has a folder."""
    with zipfile.ZipFile(archive) as packed:
        names = "\n".join(packed.namelist())
    return set(re.findall(r"(?m)^(?:env_runner/)?\w+_to_\w+_connector/(\w+)/", names))


def unsupported_connectors(connectors: set[str]) -> list[str]:
    return sorted(name for name in connectors if not _SUPPORTED_CONNECTORS.fullmatch(name))
