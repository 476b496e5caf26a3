"""Checkpoints that RLlib wrote outside rlweb, as files. Nothing here unpickles."""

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
_UNDERSTOOD = re.compile(
    rf"{NORMALIZER}|FlattenObservations|Add(Observations|States)FromEpisodesToBatch|GetActions"
    r"|AddTimeDimToBatchAndZeroPad|AgentToModuleMapping|(Un)?Batch(To)?IndividualItems"
    r"|NumpyToTensor|TensorToNumpy|ModuleToAgentUnmapping|RemoveSingleTsTimeRankFromBatch"
    r"|NormalizeAndClipActions|ListifyDataForVectorEnv"
)
"""The connectors that a spec can build again."""


def is_new_api_stack(folder: Entry) -> bool:
    return (folder / STATE).is_file() and (folder / MODULES).is_dir()


def iteration_of(folder: Entry) -> int | None:
    """The last value in the Algorithm's state. Tune numbers the folders 0, 1, 2 regardless."""
    with (folder / STATE).open("rb") as file:
        try:
            codes = (each for each in pickletools.genops(file) if each[0].name != "FRAME")
            (code, value, _), *_ = deque(codes, maxlen=3)
        except (ValueError, MemoryError):
            return None
    return value if code.name.startswith("BININT") else None


def pack(folder: Entry, archive: Path) -> Path:
    with zipfile.ZipFile(archive, "w") as packed:
        for name, file in _files_in(folder):
            with file.open("rb") as source, packed.open(name, "w", force_zip64=True) as copy:
                shutil.copyfileobj(source, copy)
    return archive


def _files_in(folder: Entry, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    for each in (each for each in folder.iterdir() if not each.name.startswith(".")):
        if each.is_file():
            yield prefix + each.name, each
        elif each.is_dir() and prefix.count("/") < _MAX_DEPTH:
            yield from _files_in(each, f"{prefix}{each.name}/")


def connectors_in(archive: IO[bytes]) -> set[str]:
    """RLlib gives each a folder, named after its class."""
    with zipfile.ZipFile(archive) as packed:
        names = "\n".join(packed.namelist())
    return set(re.findall(r"(?m)^(?:env_runner/)?\w+_to_\w+_connector/(\w+)/", names))


def unsupported_connectors(connectors: set[str]) -> list[str]:
    return sorted(name for name in connectors if not _UNDERSTOOD.fullmatch(name))
