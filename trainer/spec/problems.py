"""What is wrong with a spec, field by field."""

import difflib
from collections.abc import Iterable
from typing import Any

Changes = dict[str, Any]
"""New values by path. None takes a value out of the spec."""


class SpecError(Exception):
    """Messages by the path of the field that they concern, such as `training.lr`."""

    def __init__(self, errors: dict[str, list[str]]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        return "\n".join(lines(self.errors))


class Problems:
    """Collects every problem, so that a user sees them all at once."""

    def __init__(self) -> None:
        self.errors: dict[str, list[str]] = {}
        self.warnings: dict[str, list[str]] = {}
        self.fixes: dict[str, Changes] = {}
        """For some of the fields with a problem, what would mend it."""

    def error(self, path: str, message: str, fix: Changes | None = None) -> None:
        self._add(self.errors, path, message, fix)

    def warn(self, path: str, message: str, fix: Changes | None = None) -> None:
        self._add(self.warnings, path, message, fix)

    def _add(self, to: dict[str, list[str]], path: str, message: str, fix: Changes | None) -> None:
        if message not in to.setdefault(path, []):
            to[path].append(message)
        if fix:
            self.fixes.setdefault(path, fix)

    def any_under(self, *prefixes: str) -> bool:
        return any(path.startswith(prefixes) for path in self.errors)


def lines(messages: dict[str, list[str]]) -> list[str]:
    return [f"{path}: {message}" for path, at_path in messages.items() for message in at_path]


def nearest(name: object, known: Iterable[str]) -> str | None:
    by_lower_case = {option.lower(): option for option in known}
    found = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, n=1)
    return by_lower_case[found[0]] if found else None


def suggest(name: object, known: Iterable[str]) -> str:
    """Returns " Did you mean …?" with the nearest known name, or "" if none is near."""
    found = nearest(name, known)
    return f" Did you mean {found}?" if found else ""
