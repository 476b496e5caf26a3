"""The process that has done the imports, and how a fork of it becomes a given process.

A library may read any variable as it is imported, and a package may hide any module. So a request
is declined unless it differs from the template only in ways that are known to be safe.
"""

import contextlib
import importlib
import importlib.util
import os
import resource
import signal
import site
import sys
from dataclasses import dataclass, replace
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from trainer import renaming
from trainer.forking import libraries
from trainer.ray_internals import workers

_READ_AFTER_THE_IMPORTS = (
    *("RLWEB_SCRIPT", "RLWEB_IN_TRIAL", "INHERITED_FROM_SOURCE"),
    *("PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONBREAKPOINT", "PWD", "OLDPWD", "SHLVL", "_"),
)
"""The variables in which a process may differ from the template, besides some of Ray's."""
_RENAMED_COPY = {renaming.OTHER_NAME, "docstring_parser", "sitecustomize.py", "__pycache__"}
"""What the folder holds that brings this package to a job under its other name."""


class Unforkable(Exception):
    """A fork would not behave as a new Python does. The message says why, as a clause."""


@dataclass(frozen=True)
class Request:
    """A process as it would have been started: `python ARGUMENTS`, in a folder, with variables."""

    pid: int
    """The client's, whose limits the fork takes."""
    arguments: list[str]
    variables: dict[str, str]
    folder: str
    blocked_signals: list[int]
    ignored_signals: list[int]

    @property
    def module(self) -> str | None:
        return self.arguments[1] if self.arguments[0] == "-m" else None

    @property
    def path(self) -> list[str]:
        """Returns the folders that Python would search before its own."""
        first = (
            self.folder
            if self.module
            else str(Path(self.folder, self.arguments[0]).resolve().parent)
        )
        return [first, *_python_path(self.variables, self.folder)]


class Template:
    def __init__(self) -> None:
        self.variables_at_start = dict(os.environ)
        self._own_path = [sys.path[0], *_python_path(self.variables_at_start, str(Path.cwd()))]
        # Ray can name a process only if it first does so while the variables are untouched.
        workers.set_process_title("rlweb fork server")
        libraries.load()
        if libraries.holds_a_device():
            raise Unforkable("importing RLlib opens a GPU here, which no fork could then use")
        self._set_by_imports = dict(os.environ.items() - self.variables_at_start.items())
        self._may_differ = {*_READ_AFTER_THE_IMPORTS, *workers.variables_of_a_process()}
        self._imported = {name.partition(".")[0] for name in sys.modules} - {"__main__"}
        self._watched = [*site.getsitepackages(), site.getusersitepackages(), *libraries.files()]
        self._changed_at = _times_of_change(self._watched)

    def is_outdated(self) -> bool:
        """Returns whether a package has been installed, removed or edited since the imports."""
        return _times_of_change(self._watched) != self._changed_at

    def prepare(self, request: Request) -> Request:
        """Returns the request with a worker's runtime env applied, or raises Unforkable."""
        _set_variables(request.variables)
        if not (applied := workers.apply_runtime_env(request.arguments)):
            raise Unforkable("its runtime env has a Python of its own")
        arguments, folder = applied
        if folder:
            os.environ["PWD"] = folder
        folder = os.path.realpath(folder or request.folder)
        request = replace(request, arguments=arguments, variables=dict(os.environ), folder=folder)
        if request.arguments[0].startswith("-") and not request.module:
            raise Unforkable(f"it gives Python the option {request.arguments[0]}")
        self._check_variables(request.variables)
        self._check_path(request.path)
        os.chdir(request.folder)
        return request

    def _check_variables(self, variables: dict[str, str]) -> None:
        at_start = self.variables_at_start
        at_end = {libraries.THREADS: "1"} | at_start | self._set_by_imports
        differing = [
            name
            for name in sorted({*variables, *at_start} - self._may_differ)
            if variables.get(name) not in (at_start.get(name), at_end.get(name))
        ]
        if differing:
            raise Unforkable(f"it has its own {', '.join(differing)}")
        hook = variables.get(workers.SETUP_HOOK_VARIABLE)
        if hook and hook.partition(".")[0] not in (renaming.NAME, renaming.OTHER_NAME):
            raise Unforkable("it has a setup hook, which must run before the imports")

    def _check_path(self, path: list[str]) -> None:
        if lacking := set(self._own_path[1:]) - set(path):
            raise Unforkable(f"its path lacks {lacking.pop()}")
        taken = self._imported | {"sitecustomize", "usercustomize"}
        if any(map(_is_renamed_copy, path)):
            taken -= {renaming.NAME}
        for folder in path:
            if folder in self._own_path or _is_renamed_copy(folder):
                continue
            if Path(folder).is_file():
                raise Unforkable(f"its path has the archive {folder}")
            for name in {name.partition(".")[0] for name in _names_in(folder)} & taken:
                # A folder with no `__init__.py` has no loader, and hides nothing.
                if (found := PathFinder.find_spec(name, [folder])) and found.loader:
                    raise Unforkable(f"it has its own module {name}")

    def run(self, request: Request) -> None:
        """Makes this fork into the requested process, and runs its program as `__main__`."""
        if not workers.is_a_supervisor(request.variables):  # It would hand them on to its job.
            os.environ.update(self._set_by_imports)
        _take_limits_of(request.pid)
        signal.pthread_sigmask(signal.SIG_SETMASK, request.blocked_signals)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in request.ignored_signals:
            signal.signal(number, signal.SIG_IGN)
        libraries.renew()
        self._take_path(request.path)
        program, *arguments = request.arguments
        if request.module:
            workers.set_process_title(" ".join(["python", *request.arguments]))
            found = importlib.util.find_spec(f"{arguments.pop(0)}.__main__")
            assert found
            program = str(found.origin)
        sys.argv = [program, *arguments]
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__ = program
        exec(compile(Path(program).read_bytes(), program, "exec"), vars(main))

    def _take_path(self, path: list[str]) -> None:
        at = sys.path.index(self._own_path[0])
        later = [folder for folder in sys.path[at:] if folder not in self._own_path]
        sys.path[at:] = [*path, *later]
        importlib.invalidate_caches()
        if any(map(_is_renamed_copy, path)):
            libraries.forget_our_modules()
            sys.modules.pop("sitecustomize", None)
            importlib.import_module("sitecustomize")


def _python_path(variables: dict[str, str], folder: str) -> list[str]:
    entries = variables["PYTHONPATH"].split(os.pathsep) if variables.get("PYTHONPATH") else []
    return list(dict.fromkeys(os.path.normpath(Path(folder, entry)) for entry in entries))


def _is_renamed_copy(folder: str) -> bool:
    names = _names_in(folder)
    return {renaming.OTHER_NAME, "sitecustomize.py"} <= names <= _RENAMED_COPY


def _names_in(folder: str) -> set[str]:
    return {path.name for path in Path(folder).iterdir()} if Path(folder).is_dir() else set()


def _times_of_change(paths: list[str]) -> dict[str, int]:
    times = {}
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = os.stat(path).st_mtime_ns  # noqa: PTH116  (Path takes three times as long)
    return times


def _set_variables(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)


def _take_limits_of(pid: int) -> None:
    """Takes what the raylet gives the process that it starts, such as to be killed first."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(Path(f"/proc/{pid}/oom_score_adj").read_text())
        resource.setrlimit(resource.RLIMIT_NOFILE, resource.prlimit(pid, resource.RLIMIT_NOFILE))
        os.sched_setaffinity(0, os.sched_getaffinity(pid))
