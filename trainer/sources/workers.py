"""Gives the actors that a source's process starts its path, its folder and its variables.

On a Ray that the script had started itself, they would have inherited them.
"""

import json
import os
import sys
from pathlib import Path

from trainer import ray_internals
from trainer.outputs import announcing

VARIABLE = "INHERITED_FROM_SOURCE"
"""It is set in each process of a job that runs a source."""


class Inheritance:
    """Create it in the top folder of the package, before the user's code runs."""

    def __init__(self, folder: str) -> None:
        self._top, self._folder = Path.cwd(), folder
        self._variables_before = dict(os.environ)

    def update(self) -> None:
        """Hands on what this process has now. The package lies elsewhere on another node."""
        on_path = [Path(path).resolve() for path in sys.path]
        paths = [str(p.relative_to(self._top)) for p in on_path if p.is_relative_to(self._top)]
        os.environ[VARIABLE] = json.dumps({"paths": paths, "folder": self._folder})
        changed = dict(os.environ.items() - self._variables_before.items())
        ray_internals.start_actors_with(changed, f"{__name__}.{inherit.__name__}")


def inherit() -> None:
    """Runs in each of those actors as its process starts."""
    announcing.enter_worker()
    given = json.loads(os.environ[VARIABLE])
    sys.path[:0] = [str(Path(path).resolve()) for path in given["paths"]]
    os.chdir(given["folder"] or ".")
