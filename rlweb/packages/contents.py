"""Which of the files in a folder or a zip belong in a snapshot."""

import contextlib
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from django.template.defaultfilters import filesizeformat
from pathspec import GitIgnoreSpec

MAX_BYTES = 90 * 1024 * 1024
"""Ray's Jobs API takes a zip of at most 100 MB."""
MAX_FILES = 10_000
MAX_DEPTH = 40
_MAX_IGNORE_BYTES = 100_000
_MAX_NOTED = 200

_CLUTTER = re.compile(
    r"\.git|\.hg|\.svn|\.idea|\.DS_Store|\._.*|Thumbs\.db|__MACOSX|__pycache__|.*\.py[co]"
    r"|\.ipynb_checkpoints|\.(mypy|pytest|ruff)_cache|\.tox|\.hypothesis|.*\.egg-info"
)
_RESULTS = re.compile(r"ray_results|wandb|mlruns|lightning_logs")
_RESULTS_UNLESS_CODE = re.compile(r"results|checkpoints|runs|logs|outputs")
_IN_RESULTS = re.compile(
    r"rllib_checkpoint\.json|events\.out\.tfevents.*|experiment_state.*\.json|params\.pkl"
)


class Unacceptable(Exception):
    """The message names the cause."""


@dataclass(frozen=True)
class File:
    size: int
    read: Callable[[], bytes]


@dataclass(frozen=True)
class Folder:
    entries: Callable[[], Mapping[str, "Entry"]]


Entry = File | Folder | str
"""Text stands for something that cannot be taken, and says why."""

Ignore = Callable[[str], bool | None]
"""Whether a `.gitignore` leaves out a path within the package; None if it does not say."""


@dataclass
class Contents:
    files: dict[str, bytes]
    left_out: dict[str, str] = field(default_factory=dict)
    commit: str = ""
    is_modified: bool = False

    @cached_property
    def listing(self) -> dict[str, tuple[str, int]]:
        """Returns each file's digest and size, by path."""
        return {
            path: (hashlib.sha256(content).hexdigest(), len(content))
            for path, content in sorted(self.files.items())
        }

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.listing).encode()).hexdigest()


def select(root: Folder, ignores: Sequence[Ignore] = ()) -> Contents:
    """Returns the files that belong in a snapshot.

    No file is read, other than `.gitignore`, until the whole is known to be within limits.
    """
    files: dict[str, File] = {}
    left_out: dict[str, str] = {}
    size = 0
    for path, found in _walk(root.entries(), "", ignores):
        if isinstance(found, str):
            if len(left_out) < _MAX_NOTED:
                left_out[path] = found
            continue
        files[path], size = found, size + found.size
        if len(files) > MAX_FILES:
            most, count = _heaviest(dict.fromkeys(files, 1))
            raise _too_large(f"{MAX_FILES:,} files", f"{most} holds {count:,}")
        if size > MAX_BYTES:
            most, weight = _heaviest({path: file.size for path, file in files.items()})
            raise _too_large(filesizeformat(MAX_BYTES), f"{most} holds {filesizeformat(weight)}")
    if not any(path.endswith(".py") for path in files):
        ignored = "".join(f" Left out: {path} ({why})." for path, why in list(left_out.items())[:3])
        raise Unacceptable(f"It holds no Python file.{ignored}")
    return Contents({path: file.read() for path, file in files.items()}, left_out)


def _too_large(limit: str, culprit: str) -> Unacceptable:
    advice = "Name what the run does not need in a .gitignore."
    return Unacceptable(f"A package holds at most {limit}, and {culprit} or more. {advice}")


def _heaviest(weights: Mapping[str, int]) -> tuple[str, int]:
    by_top: Counter[str] = Counter()
    for path, weight in weights.items():
        by_top["".join(path.partition("/")[:2])] += weight
    return by_top.most_common(1)[0]


def _walk(
    entries: Mapping[str, Entry], prefix: str, ignores: Sequence[Ignore]
) -> Iterator[tuple[str, File | str]]:
    if prefix.count("/") > MAX_DEPTH:
        raise Unacceptable(f"Its folders are nested more than {MAX_DEPTH} deep, at {prefix[:100]}.")
    rules = entries.get(".gitignore")
    if isinstance(rules, File) and rules.size <= _MAX_IGNORE_BYTES:
        ignores = [*ignores, ignoring(rules.read(), lambda path: path.removeprefix(prefix))]
    for name, entry in sorted(entries.items()):
        path = f"{prefix}{name}/" if isinstance(entry, Folder) else prefix + name
        verdicts = (verdict for ignore in ignores[::-1] if (verdict := ignore(path)) is not None)
        if _CLUTTER.fullmatch(name):
            continue
        if not name.isprintable():
            yield ascii(path), "its name is not plain text"
        elif next(verdicts, False):
            yield path, "named in .gitignore"
        elif not isinstance(entry, Folder):
            is_secret = name == ".env" or name.startswith(".env.")
            yield path, "it may hold secrets" if is_secret else entry
        elif reason := _reason_to_leave_out(name, inside := entry.entries()):
            yield path, reason
        else:
            yield from _walk(inside, path, ignores)


def ignoring(source: bytes, relative: Callable[[str], str]) -> Ignore:
    """Returns the rule of one `.gitignore`.

    `relative` turns a path within the package into one from the folder of the `.gitignore`.
    """
    rules = GitIgnoreSpec([])
    for line in source.decode("utf-8-sig", "replace").splitlines():
        with contextlib.suppress(ValueError, re.error):  # As git does with a malformed line.
            rules += GitIgnoreSpec.from_lines([line])
    return lambda path: rules.check_file(relative(path)).include


def _reason_to_leave_out(name: str, inside: Mapping[str, Entry]) -> str:
    if inside.keys() & {"pyvenv.cfg", "conda-meta"} or name in (".venv", "node_modules"):
        return "a virtual environment"
    if "rlweb.sqlite3" in inside or {"secret", "static"} <= inside.keys():
        return "an rlweb data folder"
    has_results = any(map(_IN_RESULTS.fullmatch, inside)) or (
        "params.json" in inside and bool(inside.keys() & {"result.json", "progress.csv"})
    )
    has_code = any(entry_name.endswith(".py") for entry_name in inside)
    is_likely = has_results or _RESULTS_UNLESS_CODE.fullmatch(name)
    return "results" if _RESULTS.fullmatch(name) or (is_likely and not has_code) else ""
