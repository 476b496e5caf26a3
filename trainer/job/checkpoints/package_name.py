"""Lets a job load a checkpoint that was saved while this package had its other name.

Pickles name our classes. A fork's or a warm start's project may differ from the checkpoint's in
whether it has a `trainer` of its own; see `trainer/renaming.py`.
"""

import pickle
import pickletools
from itertools import pairwise
from pathlib import Path

from trainer.renaming import NAME, OTHER_NAME

_MARK = "rlweb_renamed"
_PACKAGE = Path(__file__).parents[2]


def mark(folder: Path) -> None:
    """Notes in a checkpoint's folder if its pickles have the other name."""
    if _PACKAGE.name == OTHER_NAME:
        (folder / _MARK).touch()


def adopt(folder: Path) -> None:
    """Gives an unpacked checkpoint's pickles the name that this package has now."""
    saved_as = OTHER_NAME if (folder / _MARK).exists() else NAME
    if saved_as == _PACKAGE.name:
        return
    modules = (path.relative_to(_PACKAGE).with_suffix("").parts for path in _PACKAGE.rglob("*.py"))
    dotted = [".".join(parts).removesuffix(".__init__") for parts in modules]
    names = {f"{saved_as}.{module}": f"{_PACKAGE.name}.{module}" for module in dotted}
    for path in folder.rglob("*.pkl"):
        path.write_bytes(_with_names(path.read_bytes(), names))


def _with_names(pickled: bytes, names: dict[str, str]) -> bytes:
    """Returns the pickle with these strings replaced. Its frames, which are optional, go."""
    parts = []
    for (opcode, argument, start), (_, _, end) in pairwise(pickletools.genops(pickled)):
        if opcode.name == "SHORT_BINUNICODE" and argument in names:
            name = names[argument].encode()
            parts.append(pickle.SHORT_BINUNICODE + bytes([len(name)]) + name)
        elif opcode.name != "FRAME":
            parts.append(pickled[start:end])
    return b"".join([*parts, pickle.STOP])
