"""How a part of the fast path finds out that it would change behaviour, and says so."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from trainer.ray_internals.learners import is_compiled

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
    if not isinstance(instance, owner) or method in vars(instance):
        return False
    function = getattr(type(instance), method)
    # In the class of an actor, Ray has wrapped each method for its tracing.
    if _is_rays(function) and getattr(function, "__ray_tracing_wrapped__", False):
        function = function.__wrapped__
    # A script may have put a function of its own into RLlib's class.
    return function is getattr(owner, method) and _is_rays(function)


def _is_rays(function: object) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and bool(code.co_filename.startswith(_RAYS_FOLDER))


def require_inherited(instance: object, owner: type, *methods: str) -> None:
    """Steps aside unless the instance is an `owner` that overrides none of the methods."""
    # Ray derives a class of that name from a remote learner's.
    name = next(c.__name__ for c in type(instance).__mro__ if c.__name__ != "_WrappedExecutable")
    if not isinstance(instance, owner):
        raise StepAside(f"{name} is no {owner.__name__}.")
    for method in methods:
        if not is_inherited(instance, owner, method):
            raise StepAside(f"{name} has its own {method}.")


def require_uncompiled(learner: Any) -> None:
    if is_compiled(learner):
        raise StepAside("The learner is compiled.")
