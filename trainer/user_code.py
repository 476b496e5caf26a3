"""Loads classes and functions by name from a run's code package. Only a job ever does so."""

import importlib
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainer import keys
from trainer.ray_internals import messages

FOLDER_PREFIX = "_ray_pkg_rlweb_"
FOLDER = re.compile(rf"[^\s\"'(]*/{FOLDER_PREFIX}[0-9a-f]+/")
"""Matches the start of a path that is inside a package, as Ray unpacks it on any node."""


class CodeError(Exception):
    """The package's code is not what the spec takes it for. The message is for its author."""


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Turns a `sys.exit` in the package's code into a RuntimeError.

    Otherwise it would end the actor, and pass for a death that is worth a retry.
    """
    try:
        yield
    except SystemExit as error:
        paths = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        if not any(map(FOLDER.match, paths)) or messages.is_rays_own_file(paths[-1]):
            raise
        failure = RuntimeError(f"sys.exit({error.code!r}) was called")
        raise failure.with_traceback(error.__traceback__) from None


@dataclass(frozen=True)
class Named:
    """A class or function of the package, or a library's class, with its keyword arguments."""

    name: str
    """A dotted path, such as `envs.maze.Maze`."""
    args: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_data(cls, data: str | Mapping[str, Any]) -> "Named":
        return cls(data) if isinstance(data, str) else cls(**keys.decode(data))

    @property
    def module(self) -> str:
        return self.name.rpartition(".")[0]

    def load(self) -> Any:
        try:
            module = importlib.import_module(self.module)
        except SystemExit as error:
            advice = 'Put its script, with any argparse, under `if __name__ == "__main__":`.'
            raise CodeError(f"Importing {self.module} calls sys.exit. {advice}") from error
        found = getattr(module, self.name.rpartition(".")[2], None)
        if not callable(found):
            raise CodeError(f"Once imported, {self.name} is neither a class nor a function.")
        return found

    def load_subclass_of(self, base: type) -> type:
        found = self.load()
        if not (isinstance(found, type) and issubclass(found, base)):
            raise CodeError(f"{self.name} is not a subclass of RLlib's {base.__name__}.")
        return found

    def verify(self, bases: tuple[type, ...] = ()) -> None:
        """Raises CodeError unless the name is the package's own, or a library's subclass of a base.

        The server has seen that the package imports it, but cannot tell what a library holds. In a
        folder with no `__init__.py`, a file gives way to an installed module of its name.
        """
        found = self.load()
        module = sys.modules[self.module]
        if FOLDER.match(path := str(getattr(module, "__file__", "Python itself"))):
            return
        roots = [root for root in map(_absolute, sys.path) if FOLDER.match(f"{root}/")]
        places = [root.joinpath(*self.module.split(".")) for root in roots]
        files = (file for place in places for file in (Path(f"{place}.py"), place / "__init__.py"))
        if not roots or any(map(Path.is_file, files)):
            raise CodeError(f"Python finds {self.module} in {path}, outside the package.")
        if not (isinstance(found, type) and issubclass(found, bases)):
            wanted = " or ".join(base.__name__ for base in bases) or "anything that fits here"
            raise CodeError(f"{self.name} is a library's, and is not a subclass of {wanted}.")
        is_offered = self.name.rpartition(".")[2] in getattr(module, "__all__", ())
        if not is_offered and _is_borrowed(found, self.module):
            raise CodeError(
                f"{self.module} only imports {found.__name__}. To name it, import it in the "
                f"package from {found.__module__}."
            )


def _absolute(folder: str) -> Path:
    return Path(folder).absolute()


def _is_borrowed(cls: type, module: str) -> bool:
    """Returns whether the class is defined, under its own name, outside the module."""
    is_inside = f"{cls.__module__}.".startswith(f"{module}.")
    return not is_inside and getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
