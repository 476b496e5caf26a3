"""How Python in a job will see a package's files."""

import sys
from collections.abc import Collection

SOURCES = "src"
"""A folder of this name, unless it is a Python package, is also on the path."""

_TAKEN = {
    *sys.stdlib_module_names,
    *("ray", "torch", "numpy", "gymnasium", "pettingzoo", "pydantic", "requests"),
    *("yaml", "tree", "sitecustomize", "usercustomize"),
}
"""A job's own processes import these, and Ray puts the package ahead of all that is installed."""


def has_sources(paths: Collection[str]) -> bool:
    inside = [path for path in paths if path.startswith(f"{SOURCES}/") and path.endswith(".py")]
    return bool(inside) and f"{SOURCES}/__init__.py" not in inside


def _roots(paths: Collection[str]) -> list[str]:
    return ["", f"{SOURCES}/"] if has_sources(paths) else [""]


def shadowing(paths: Collection[str]) -> list[str]:
    """Returns the files and folders that would take the place of a module which jobs need."""
    found = []
    for place in (root + name for root in _roots(paths) for name in _TAKEN):
        if f"{place}.py" in paths:
            found.append(f"{place}.py")
        if f"{place}/__init__.py" in paths:
            found.append(f"{place}/")
    return sorted(found)


def shadowing_trainer(paths: Collection[str]) -> list[str]:
    """Returns the files and folders that would take the place of `trainer`.

    A job with a `source` gets them, and has ours under another name.
    """
    # Installed for development, ours is found only after any folder of that name.
    places = [root + name for root in _roots(paths) for name in ("trainer.py", "trainer/")]
    return [place for place in places if any(path.startswith(place) for path in paths)]


def modules_in(paths: Collection[str]) -> dict[str, str]:
    """Returns the files' paths by dotted module name.

    A folder's `__init__.py` comes before a file of the folder's name.
    """
    found = {}
    for root in _roots(paths):
        for path in sorted(paths, key=lambda path: path.endswith("/__init__.py")):
            parts = path.removeprefix(root).removesuffix(".py").removesuffix("/__init__").split("/")
            if path.startswith(root) and path.endswith(".py") and all(map(str.isidentifier, parts)):
                found[".".join(parts)] = path
    return found
