"""Checks given values against their settings, and says what an unknown name may stand for."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from trainer.algorithms import ALGORITHMS, OFFERED
from trainer.spec.fields import renames
from trainer.spec.fields.catalog import (
    GROUPS,
    Setting,
    settings_of,
)
from trainer.spec.problems import Changes, Problems, nearest


def read_values(
    given: Mapping[str, Any],
    settings: Mapping[str, Setting],
    owner: str,
    problems: Problems,
) -> dict[str, Any]:
    """Returns the valid values by path. `owner` is the algorithm or block that messages name."""
    values = {}
    for path, value in given.items():
        if path not in settings:
            message, fix = _why_unknown(path, value, settings, owner)
            would_overwrite = len(fix.keys() & given.keys()) > 1
            problems.error(path, message, {path: None} if would_overwrite else fix)
        elif isinstance(value, dict) and list(value) == ["grid_search"]:
            first = value["grid_search"][:1] if isinstance(value["grid_search"], list) else []
            message = "A grid search is several runs, and only one will do here. Choose one value."
            problems.error(path, message, {path: first[0]} if first else None)
        else:
            try:
                values[path] = settings[path].kind.clean(value)
            except ValueError as error:
                problems.error(path, str(error))
            if settings[path].ignored:
                problems.warn(path, f"Has no effect. {settings[path].ignored}", {path: None})
    return values


def _why_unknown(
    path: str, value: object, settings: Mapping[str, Setting], owner: str
) -> tuple[str, Changes]:
    parent, _, name = path.rpartition(".")
    if owner in ALGORITHMS and (users := _algorithms_with().get(path)):
        return f"{owner} has no such setting.{_whose(users)}", {path: None}
    renamed = renames.RENAMES.get(name)
    if renamed and (renamed in settings or renamed in GROUPS):
        return f"RLlib now calls it {renamed}.", {path: None, renamed: value}
    if elsewhere := next((other for other in settings if other.endswith(f".{name}")), None):
        return f"It belongs in {elsewhere.rpartition('.')[0]}.", {path: None, elsewhere: value}
    live = [known.rpartition(".") for known, setting in settings.items() if not setting.ignored]
    meant, hint = guess(name, [other for within, _, other in live if within == parent], owner)
    fix = {path: None, f"{parent}.{meant}": value} if meant else {path: None}
    return f"{owner} has no such setting.{hint}", fix


def guess(name: str, known: Iterable[str], algorithm: str) -> tuple[str | None, str]:
    """Returns the known name that an unknown one stands for, and a sentence on it.

    Where another algorithm's setting is the nearer, there is no such name: PPO's `vf_clip_param`
    is not a typo of APPO's `clip_param`. The sentence has a leading space, or is empty.
    """
    known = list(known)
    foreign = _foreign_to(algorithm) if algorithm in ALGORITHMS else {}
    current = renames.RENAMES.get(name, name).rpartition(".")[2]
    if current in foreign:
        return None, _whose(foreign[current])
    meant = nearest(name, [*foreign, *known])
    return (meant, f" Did you mean {meant}?") if meant in known else (None, "")


@cache
def _algorithms_with() -> dict[str, list[str]]:
    """Returns the algorithms that have each setting, by its path."""
    users: dict[str, list[str]] = {}
    for algorithm in OFFERED:
        for path in settings_of(algorithm):
            users.setdefault(path, []).append(algorithm)
    return users


@cache
def _foreign_to(algorithm: str) -> dict[str, list[str]]:
    """Returns the settings that only other algorithms have, by name, with those algorithms."""
    return {
        path.rpartition(".")[2]: users
        for path, users in _algorithms_with().items()
        if path not in settings_of(algorithm)
    }


def _whose(algorithms: list[str]) -> str:
    *others, last = (f"{name}'s" for name in algorithms)
    return f" It is one of {', '.join(others)} and {last}." if others else f" It is one of {last}."
