"""Notes what a package's callbacks change in the environment, so that a checkpoint can hold it.

An environment changes itself only inside `step` and `reset`. An attribute that differs from one
such call to the next was therefore set from outside, as a curriculum's stage is.
"""

import copy
import dataclasses
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium
import numpy as np
from ray import cloudpickle
from ray.rllib.callbacks.callbacks import RLlibCallback

from trainer.envs import registry

STATE = "EnvChanges 0"
"""Its key among the callbacks of a checkpoint."""
_MOST_ITEMS = 1000
"""A larger attribute is data and not a setting, and would be slow to compare at each episode."""
_MOST_BYTES = 20 * 2**20
"""Of any other attribute that was replaced from outside, such as a stage's map."""

Attributes = dict[tuple[str, str], Any]
"""By the class of the environment or wrapper and the attribute's name."""


class _Same:
    """Is equal only to another that holds the very same object."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


class _Watch:
    """Follows the first environment of a runner."""

    def __init__(self, vector_env: Any, env_config: dict[str, Any]) -> None:
        self._env = vector_env.envs[0]
        self._env_config = copy.deepcopy({k: v for k, v in env_config.items() if _is_plain(v)})
        self._changed: set[tuple[str, str]] = set()
        self._told_of: set[tuple[str, str]] = set()
        self._before: Attributes | None = None
        for name in ("step", "reset"):
            setattr(vector_env, name, partial(self._compare_and_call, getattr(vector_env, name)))

    def remember(self) -> None:
        """Call it before other code gets its hands on the environment."""
        if self._before is None:
            self._before = self._marks()

    def changes(self) -> dict[str, Any]:
        self._compare()
        self.remember()
        now, changed = _attributes_of(self._env), {}
        for key in self._changed & now.keys():
            if pickled := _pickled_to_keep(now[key]):
                changed[key] = pickled
            elif key not in self._told_of:
                self._told_of.add(key)
                print(f"{'.'.join(key)} is too large or cannot be pickled. No checkpoint holds it.")
        return {"env_config": self._env_config, "attributes": changed}

    def _marks(self) -> Attributes:
        return {key: _mark_of(value) for key, value in _attributes_of(self._env).items()}

    def _compare(self) -> None:
        if (before := self._before) is not None:
            self._changed |= {key for key, now in self._marks().items() if before.get(key) != now}
            self._before = None

    def _compare_and_call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._compare()
        return method(*arguments, **options)


_WATCHES: "WeakKeyDictionary[Any, _Watch]" = WeakKeyDictionary()
"""By env runner."""


class EnvChanges(RLlibCallback):
    """It must come before the package's callbacks, so that it sees the environment first."""

    def on_algorithm_init(self, *, algorithm: Any, **_: Any) -> None:
        self._algorithm = algorithm

    def on_environment_created(
        self, *, env_runner: Any, env: Any, env_context: Any, **_: Any
    ) -> None:
        if hasattr(env, "envs"):  # Otherwise they are in other processes, or one array.
            _WATCHES[env_runner] = _Watch(env, env_context)
            _remember(env_runner)

    def on_episode_end(self, *, env_runner: Any, env_index: int, **_: Any) -> None:
        if env_index == 0:
            _remember(env_runner)

    def on_sample_end(self, *, env_runner: Any, **_: Any) -> None:
        _remember(env_runner)

    def get_state(self) -> dict[str, Any]:
        runners = self._algorithm.env_runner_group
        found = runners.foreach_env_runner(_changes_in) if runners else []
        # With remote runners the local one comes first, and its environment is never played.
        return next(filter(None, reversed(found)), {})

    def set_state(self, state: dict[str, Any]) -> None:
        """In a resume the callbacks tell the environments again, from the state that they kept."""


def set_attributes(runner: Any, attributes: Attributes) -> None:
    layers = {type(layer).__name__: layer for layer in _layers_of(runner.env.unwrapped.envs[0])}
    for (kind, name), pickled in attributes.items():
        if kind not in layers:
            continue
        held, value = vars(layers[kind]), pickle.loads(pickled)
        if isinstance(held.get(name), dict) and isinstance(value, dict):
            held[name].clear()  # In place, since other parts of the environment may share it.
            held[name].update(value)
        elif _has_fields(value) and type(held.get(name)) is type(value):
            vars(held[name]).update(vars(value))
        else:
            held[name] = value


def _remember(runner: Any) -> None:
    if runner in _WATCHES:
        _WATCHES[runner].remember()


def _changes_in(runner: Any) -> dict[str, Any]:
    return _WATCHES[runner].changes() if runner in _WATCHES else {}


def _layers_of(env: Any) -> Iterator[Any]:
    """Yields the environment and each that it wraps, once each."""
    waiting, seen = [env], {id(env)}
    while waiting:
        yield (layer := waiting.pop())
        for value in filter(_is_env, vars(layer).values()):
            if id(value) not in seen:
                seen.add(id(value))
                waiting.append(value)


def _is_env(value: Any) -> bool:
    return isinstance(value, gymnasium.Env) or registry.is_game(value, "ParallelEnv", "AECEnv")


def _attributes_of(env: Any) -> Attributes:
    return {
        (type(layer).__name__, name): value
        for layer in _layers_of(env)
        for name, value in vars(layer).items()
        if not _is_env(value)
    }


def _mark_of(value: Any) -> bytes | _Same:
    """Returns what shows a change in a plain value, or the replacement of any other.

    Bytes are a copy, and compare simply whether they hold arrays or NaN.
    """
    if _is_plain(value):
        with suppress(AttributeError, pickle.PicklingError):  # Of a class within a function.
            return pickle.dumps(value)
    return _Same(value)


def _pickled_to_keep(value: Any) -> bytes | None:
    try:
        pickled = cloudpickle.dumps(value)
    except Exception:  # Such as an open file. Its own `__reduce__` may raise anything.
        return None
    return pickled if len(pickled) <= _MOST_BYTES else None


def _has_fields(value: Any) -> bool:
    is_record = dataclasses.is_dataclass(type(value)) or isinstance(value, SimpleNamespace)
    return is_record and hasattr(value, "__dict__")


def _is_plain(value: Any) -> bool:
    """Returns whether it is made of numbers and text alone, and of few of them in all."""
    waiting, room = [value], _MOST_ITEMS
    while waiting and room >= 0:
        item = waiting.pop()
        item = vars(item) if _has_fields(item) else item
        if isinstance(item, np.ndarray) and item.dtype != object:
            room -= item.size
        elif isinstance(item, dict | list | tuple):
            room -= len(item)
            if room >= 0:
                waiting += [*item, *item.values()] if isinstance(item, dict) else item
        elif not (item is None or isinstance(item, bool | int | float | str | np.generic)):
            return False
    return room >= 0
