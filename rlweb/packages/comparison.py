"""Where the files of two snapshots differ."""

import difflib
from dataclasses import dataclass

from rlweb.packages.models import Snapshot
from rlweb.packages.selectors import content_of

MAX_TEXT_BYTES = 300_000
MAX_LINES = 5000
"""In all. Files past that are only named."""

_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class FileChange:
    path: str
    change: str
    lines: list[tuple[str, str]]
    """Each with its kind. Empty where they are not shown."""


def text_of(snapshot: Snapshot | None, path: str) -> str | None:
    """Empty for a file that it lacks. None for one that is too large, or is not text."""
    if snapshot is None or path not in snapshot.files:
        return ""
    if snapshot.files[path][1] > MAX_TEXT_BYTES:
        return None
    content = content_of(snapshot, path)
    return None if b"\0" in content else content.decode("utf-8-sig", "replace")


def changes(one: Snapshot | None, other: Snapshot | None) -> list[FileChange]:
    before, after = (one.files if one else {}), (other.files if other else {})
    found, left = [], MAX_LINES
    for path in sorted(before | after, key=lambda path: (not path.endswith(".py"), path)):
        if before.get(path) == after.get(path):
            continue
        old, new = (text_of(each, path) if left > 0 else None for each in (one, other))
        lines = []
        if old is not None and new is not None:
            unified = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
            lines = [(_KINDS.get(line[:1], "same"), line) for line in list(unified)[2:]]
        left -= len(lines)
        change = "added" if path not in before else "changed" if path in after else "removed"
        found.append(FileChange(path, change, lines))
    return found
