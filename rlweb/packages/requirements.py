"""A package's `requirements.txt`, as lines for Ray to install.

Ray keeps an environment for each list of lines, so the lines must tell one file from another.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from trainer.spec import yaml_io

FILE = "requirements.txt"
FIXED = ("ray", "torch", "gymnasium", "numpy", "pydantic", "rlweb")
"""A job runs on the installation's own versions of these."""

_HERE = "${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}"
_MAX_LINES = 2000
_OPTION = re.compile(r"(--[\w-]+|-\w)[ =]*(.*)")


@dataclass
class Requirements:
    lines: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def read(paths: Collection[str], content_of: Callable[[str], bytes], digest: str) -> Requirements:
    """Returns the lines to install and those skipped.

    Raises ValueError, with the file and the line.
    """
    found = Requirements()
    for path, number, line in _lines(FILE, paths, content_of, set()):
        option = _OPTION.fullmatch(line)
        flag, target = option.groups() if option else ("", line)
        inside = _beside(path, target)
        is_here = bool(target) and any(
            f"{known_path}/".startswith(f"{inside}/") for known_path in (".", *paths)
        )
        if flag in ("-e", "--editable") and is_here:
            found.skipped.append(line)
        elif is_here and (flag or re.search(r"^\.|/|\.(whl|gz|zip)$", target)):
            found.lines += [f"{flag} {_HERE}/{inside}".strip(), f"# {digest}"]
        elif flag or re.match(r"[\w+]+://", line):
            found.lines.append(line)
        else:
            try:
                name = canonicalize_name(Requirement(line.partition(" --")[0]).name)
            except InvalidRequirement:
                raise ValueError(
                    f"{path}, line {number}: {line[:100]} is no requirement."
                ) from None
            if name in FIXED:
                found.skipped.append(line)
            else:
                found.lines.append(line)
    return found


def _beside(path: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), target))


def _lines(
    path: str, paths: Collection[str], content_of: Callable[[str], bytes], seen: set[str]
) -> Iterator[tuple[str, int, str]]:
    if path not in paths:
        raise ValueError(f"The package has no {path[:100]}.")
    seen.add(path)
    try:
        text = yaml_io.decoded(content_of(path))
    except yaml_io.Unreadable as error:
        raise ValueError(f"{path}: {error}") from None
    if text.count("\n") > _MAX_LINES or len(seen) > 20:
        raise ValueError(f"{path}: at most 20 files of {_MAX_LINES:,} lines are read.")
    unfinished = ""
    for number, raw in enumerate([*text.splitlines(), ""], start=1):
        unfinished += re.sub(r"(^|\s)#.*", "", raw).rstrip()
        if unfinished.endswith("\\"):
            unfinished = unfinished[:-1]
            continue
        line = unfinished.strip()
        unfinished = ""
        option = _OPTION.fullmatch(line)
        if option and option[1] in ("-r", "--requirement"):
            if (included := _beside(path, option[2])) not in seen:
                yield from _lines(included, paths, content_of, seen)
        elif line:
            yield path, number, line
