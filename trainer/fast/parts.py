"""How a part of the fast path finds out that it would change behaviour, and says so."""


class StepAside(Exception):
    """A part leaves the work to RLlib. The message tells the user why, in a sentence."""


def is_inherited(instance: object, owner: type, method: str) -> bool:
    """Returns whether the instance has `owner`'s own version of the method."""
    return (
        isinstance(instance, owner)
        and method not in vars(instance)
        and getattr(type(instance), method) is getattr(owner, method)
    )


def require_inherited(instance: object, owner: type, *methods: str) -> None:
    """Steps aside unless the instance is an `owner` that overrides none of the methods."""
    name = type(instance).__name__
    if not isinstance(instance, owner):
        raise StepAside(f"{name} is no {owner.__name__}.")
    for method in methods:
        if not is_inherited(instance, owner, method):
            raise StepAside(f"{name} has its own {method}.")
