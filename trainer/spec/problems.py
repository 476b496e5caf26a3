"""What is wrong with a spec, field by field."""

import difflib
from collections.abc import Iterable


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

    def error(self, path: str, message: str) -> None:
        self.errors.setdefault(path, []).append(message)

    def warn(self, path: str, message: str) -> None:
        self.warnings.setdefault(path, []).append(message)


def lines(messages: dict[str, list[str]]) -> list[str]:
    return [f"{path}: {message}" for path, each in messages.items() for message in each]


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, with a leading space; empty if none is near."""
    by_lower_case = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
