"""This package under another name, for a project that has a `trainer` of its own."""

import re
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath

NAME = "trainer"
OTHER_NAME = f"rlweb_{NAME}"

_MENTION = re.compile(rf"""(?<![\w./-]){NAME}(?=\.[\w"{{]| import\b)""".encode())
"""Matches the name in an import, or at the start of a dotted name in a string."""
_GIVE_WAY = f"\nfrom {OTHER_NAME}.renaming import give_way\n\ngive_way()\n".encode()


def has_own_trainer(paths: Collection[str], script: str = "") -> bool:
    """Returns whether `import trainer` may mean a part of the project with these files.

    Any folder that is not a Python package may be put on the path. So is the script's.
    """
    known = set(paths)
    on_the_path = {PurePosixPath(), PurePosixPath(script).parent}
    for path in (PurePosixPath(path) for path in known if NAME in path):
        for depth, part in enumerate(path.parts):
            folder = PurePosixPath(*path.parts[:depth])
            may_be_added = path.suffix == ".py" and str(folder / "__init__.py") not in known
            is_first = folder in on_the_path or str(folder) == "src"
            if part in (NAME, f"{NAME}.py") and (is_first or may_be_added):
                return True
    return False


def renamed_files() -> dict[str, bytes]:
    """Returns the source of this package as `rlweb_trainer`, by each file's path.

    Once that is imported, `import trainer` prefers any other to an installed copy of this one.
    """
    folder = Path(__file__).parent
    files = {
        f"{OTHER_NAME}/{path.relative_to(folder).as_posix()}": _MENTION.sub(
            OTHER_NAME.encode(), path.read_bytes()
        )
        for path in sorted(folder.rglob("*.py"))
    }
    files[f"{OTHER_NAME}/__init__.py"] += _GIVE_WAY
    return files


def give_way() -> None:
    sys.meta_path.insert(0, _OwnTrainerFinder())


class _OwnTrainerFinder:
    """Looks for `trainer` as if this package were not installed.

    Python would prefer it to a folder that has no `__init__.py`, or that comes later on the path.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name != NAME:
            return None
        others = [entry for entry in sys.path if not Path(entry, NAME, "ray_internals").is_dir()]
        return PathFinder.find_spec(name, others)
