"""Where the files of two snapshots differ."""

import difflib
from dataclasses import dataclass

from rlweb.packages.models import Snapshot
from rlweb.packages.selectors import content_of

MAX_TEXT_BYTES = 300_000
MAX_LINES = 5000
"""The most lines of differences that are shown. Files past that are only named."""

_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class FileChange:
    path: str
    change: str
    lines: list[tuple[str, str]]
    """The lines of its diff, each with its kind. It is empty if they are not shown."""


def text_of(snapshot: Snapshot | None, path: str) -> str | None:
    """Returns a file's text: empty if the snapshot lacks it, and None if it is large or binary."""
    if snapshot is None or path not in snapshot.files:
        return ""
    if snapshot.files[path][1] > MAX_TEXT_BYTES:
        return None
    content = content_of(snapshot, path)
    return None if b"\0" in content else content.decode("utf-8-sig", "replace")


def changes(one: Snapshot | None, other: Snapshot | None) -> list[FileChange]:
    before, after = (one.files if one else {}), (other.files if other else {})
    found = []
    lines_left = MAX_LINES
    for path in sorted(before | after, key=lambda path: (not path.endswith(".py"), path)):
        if before.get(path) == after.get(path):
            continue
        old, new = (
            text_of(snapshot, path) if lines_left > 0 else None for snapshot in (one, other)
        )
        lines = []
        if old is not None and new is not None:
            unified = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
            lines = [(_KINDS.get(line[:1], "same"), line) for line in list(unified)[2:]]
        lines_left -= len(lines)
        if path not in before:
            change = "added"
        elif path not in after:
            change = "removed"
        else:
            change = "changed"
        found.append(FileChange(path, change, lines))
    return found
