"""Finds the values that a source leaves for Tune to draw, and takes them out of its config."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, NoReturn

from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.tune.search.sample import Categorical, Domain

from trainer.spec.fields.catalog import GROUPS, attribute_of, settings_of
from trainer.user_code import CodeError

_GRID = "grid_search"
_RENAMED = {"lambda": "lambda_", "framework": "framework_str", "num_workers": "num_env_runners"}
"""The keys of a dict for Tune that are not the names of a config's attributes."""


@dataclass(frozen=True, eq=False)
class Undrawn:
    """Takes the place of a search space while the user's code runs."""

    name: str
    is_plain: bool
    """Whether all that it may become is data, which an override can hold."""

    def __deepcopy__(self, memo: object) -> "Undrawn":
        return self

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} is neither true nor false")


def refusal(names: list[str], remedy: str = "") -> CodeError:
    remedy = remedy or (
        "No override can set it, so give it one value, or run the whole script with `rlweb run`."
    )
    return CodeError(f"The source leaves a search space for Tune in {', '.join(names)}. {remedy}")


def marked(value: Any, name: str = "") -> Any:
    """Returns the value with an `Undrawn` for each search space that has more than one choice."""
    choices = value.categories if isinstance(value, Categorical) else None
    if isinstance(value, dict) and list(value) == [_GRID]:
        choices = list(value[_GRID])
    if choices is not None:
        return choices[0] if len(choices) == 1 else Undrawn(name, is_plain(choices))
    if isinstance(value, Domain):
        return Undrawn(name, is_plain=True)
    if type(value) is dict:
        return {key: marked(item, f"{name}.{key}".lstrip(".")) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(marked(item, name) for item in value)
    return value


def undrawn_in(value: Any) -> Iterator[Undrawn]:
    if isinstance(value, Undrawn):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from undrawn_in(item)
    elif is_dataclass(value) and not isinstance(value, type):  # Such as a DefaultModelConfig.
        yield from undrawn_in(marked(getattr(value, "__dict__", {})))


def is_plain(value: Any) -> bool:
    """Returns whether the value is made of numbers and text alone."""
    if isinstance(value, dict | list | tuple | set):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, bool | int | float | str | None)


def take_out(
    given: Mapping[str, Any], algorithm: str
) -> tuple[dict[str, Any], dict[str, list[Undrawn]]]:
    """Returns a config's attributes without the search spaces, and those by their setting's path.

    A key of a dict follows its setting's path, as in `environment.env_config.size`. Raises
    CodeError for a search space that is not in a setting.
    """
    read = [path for path, setting in settings_of(algorithm).items() if not setting.ignored]
    paths = {attribute_of(path): path for path in (*read, *GROUPS)}
    found: dict[str, list[Undrawn]] = {}
    kept = {}
    for key, value in given.items():
        if not (spaces := list(undrawn_in(marked(value, key)))):
            kept[key] = marked(value)
            continue
        path = paths.get(_RENAMED.get(key, key).lstrip("_"))
        if path is None or not all(space.is_plain for space in spaces):
            raise refusal([key])
        value = marked(vars(value) if isinstance(value, DefaultModelConfig) else value, key)
        if isinstance(value, dict):
            kept[key] = _without(value, path, found)
        else:
            found[path] = spaces
    return kept, found


def _without(values: dict[Any, Any], path: str, found: dict[str, list[Undrawn]]) -> dict[Any, Any]:
    """Returns the dict without its search spaces, which it adds to `found`."""
    kept = {}
    for key, value in values.items():
        if isinstance(value, dict):
            kept[key] = _without(value, f"{path}.{key}", found)
        elif spaces := list(undrawn_in(value)):
            found[f"{path}.{key}"] = spaces
        else:
            kept[key] = value
    return kept


def is_set_by(path: str, sections: Mapping[str, Any]) -> bool:
    """Returns whether a spec's `config` has a value at the path of a search space."""
    level: Any = sections
    for key in path.split("."):
        if not isinstance(level, Mapping) or key not in level:
            return False
        level = level[key]
    return True
