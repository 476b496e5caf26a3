"""How a part of the fast path finds out that it would change behaviour, and says so."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

_RAYS_FOLDER = f"{Path(ray.__file__).parent}/"


class StepAside(Exception):
    """A part leaves the work to RLlib. The message tells the user why, in a sentence."""


def reason_of(attempt: Callable[..., None], *arguments: Any) -> str | None:
    """Makes the call, and returns why it has stepped aside, if it has."""
    try:
        attempt(*arguments)
    except StepAside as reason:
        return str(reason)
    return None


def is_inherited(instance: object, owner: type, method: str) -> bool:
    """Returns whether the instance has `owner`'s own version of the method, as Ray wrote it."""
    code = getattr(getattr(owner, method), "__code__", None)
    return (
        isinstance(instance, owner)
        and method not in vars(instance)
        and getattr(type(instance), method) is getattr(owner, method)
        # A script may have put a function of its own into RLlib's class.
        and code is not None
        and code.co_filename.startswith(_RAYS_FOLDER)
    )


def require_inherited(instance: object, owner: type, *methods: str) -> None:
    """Steps aside unless the instance is an `owner` that overrides none of the methods."""
    name = type(instance).__name__
    if not isinstance(instance, owner):
        raise StepAside(f"{name} is no {owner.__name__}.")
    for method in methods:
        if not is_inherited(instance, owner, method):
            raise StepAside(f"{name} has its own {method}.")
