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
from gymnasium.envs.registration import EnvSpec
from ray import cloudpickle
from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner import EnvRunner

from trainer.envs import registry

STATE = "EnvChanges 0"
"""The key of this callback's state in a checkpoint."""
_MAX_ITEMS = 1000
"""A larger attribute is data and not a setting, and would be slow to compare at each episode."""
_MAX_BYTES = 20 * 2**20
"""The limit on any other attribute that was replaced from outside, such as a stage's map."""
_SCALARS = frozenset({type(None), bool, int, float, str})
_GYMNASIUMS_OWN = (gymnasium.Space, EnvSpec, np.random.Generator)
"""Nearly all attributes are of these kinds, and DQN compares them twice in every few env steps."""

Attributes = dict[tuple[str, str], Any]
"""Values by the name of the environment's or wrapper's class, and the name of the attribute."""


class _Identity:
    """Holds an object, and equals only another that holds the very same one."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


class _EnvWatcher:
    """Finds the attributes of a runner's first environment that are set from outside it."""

    def __init__(self, vector_env: Any, env_config: dict[str, Any]) -> None:
        self._env = vector_env.envs[0]
        self._env_config = copy.deepcopy(
            {key: value for key, value in env_config.items() if _is_plain(value)}
        )
        self._changed: set[tuple[str, str]] = set()
        self._warned_about: set[tuple[str, str]] = set()
        self._snapshot: Attributes | None = None
        for name in ("step", "reset"):
            setattr(vector_env, name, partial(self._compare_and_call, getattr(vector_env, name)))

    def take_snapshot(self) -> None:
        """Notes the attributes as they are. Call it before other code can change them."""
        if self._snapshot is None:
            self._snapshot = self._fingerprints()

    def changes(self) -> dict[str, Any]:
        """Returns the `env_config`, and a pickle of each attribute that was set from outside."""
        self._compare()
        self.take_snapshot()
        now, changed = _attributes_of(self._env), {}
        for key in self._changed & now.keys():
            if pickled := _pickle_if_small(now[key]):
                changed[key] = pickled
            elif key not in self._warned_about:
                self._warned_about.add(key)
                print(f"{'.'.join(key)} is too large or cannot be pickled. No checkpoint holds it.")
        return {"env_config": self._env_config, "attributes": changed}

    def _fingerprints(self) -> Attributes:
        return {key: _fingerprint(value) for key, value in _attributes_of(self._env).items()}

    def _compare(self) -> None:
        if (before := self._snapshot) is not None:
            self._changed |= {
                key for key, now in self._fingerprints().items() if before.get(key) != now
            }
            self._snapshot = None

    def _compare_and_call(
        self, method: Callable[..., object], *args: object, **kwargs: object
    ) -> object:
        self._compare()
        return method(*args, **kwargs)


_WATCHERS: "WeakKeyDictionary[EnvRunner, _EnvWatcher]" = WeakKeyDictionary()


class EnvChanges(RLlibCallback):
    """Saves those changes in checkpoints. It must run before the package's callbacks."""

    def on_algorithm_init(self, *, algorithm: Algorithm, **_: object) -> None:
        self._algorithm = algorithm

    def on_environment_created(
        self, *, env_runner: EnvRunner, env: object, env_context: EnvContext, **_: object
    ) -> None:
        if hasattr(env, "envs"):  # Otherwise they are in other processes, or one array.
            _WATCHERS[env_runner] = _EnvWatcher(env, env_context)
            _take_snapshot(env_runner)

    def on_episode_end(self, *, env_runner: EnvRunner, env_index: int, **_: object) -> None:
        if env_index == 0:
            _take_snapshot(env_runner)

    def on_sample_end(self, *, env_runner: EnvRunner, **_: object) -> None:
        _take_snapshot(env_runner)

    def get_state(self) -> dict[str, Any]:
        runners = self._algorithm.env_runner_group
        changes = runners.foreach_env_runner(_changes_in) if runners else []
        # With remote runners the local one comes first, and its environment is never played.
        return next(filter(None, reversed(changes)), {})

    def set_state(self, state: dict[str, Any]) -> None:
        """Does nothing: in a resume, the package's callbacks make their changes again."""


def set_attributes(runner: EnvRunner, attributes: Attributes) -> None:
    """Sets the saved attributes on the runner's first environment and its wrappers."""
    layers = {type(layer).__name__: layer for layer in _layers_of(runner.env.unwrapped.envs[0])}
    for (class_name, name), pickled in attributes.items():
        if class_name not in layers:
            continue
        current, value = vars(layers[class_name]), pickle.loads(pickled)
        if isinstance(current.get(name), dict) and isinstance(value, dict):
            current[name].clear()  # In place, since other parts of the environment may share it.
            current[name].update(value)
        elif _has_fields(value) and type(current.get(name)) is type(value):
            vars(current[name]).update(vars(value))
        else:
            current[name] = value


def _take_snapshot(runner: EnvRunner) -> None:
    if runner in _WATCHERS:
        _WATCHERS[runner].take_snapshot()


def _changes_in(runner: EnvRunner) -> dict[str, Any]:
    return _WATCHERS[runner].changes() if runner in _WATCHERS else {}


def _layers_of(env: object) -> Iterator[object]:
    """Yields the environment and each that it wraps, once each."""
    waiting, seen = [env], {id(env)}
    while waiting:
        layer = waiting.pop()
        yield layer
        for value in vars(layer).values():
            if type(value) not in _SCALARS and _is_env(value) and id(value) not in seen:
                seen.add(id(value))
                waiting.append(value)


def _is_env(value: object) -> bool:
    return isinstance(value, gymnasium.Env) or registry.is_game(value, "ParallelEnv", "AECEnv")


def _attributes_of(env: object) -> Attributes:
    return {
        (type(layer).__name__, name): value
        for layer in _layers_of(env)
        for name, value in vars(layer).items()
        if type(value) in _SCALARS or not _is_env(value)
    }


def _fingerprint(value: object) -> object:
    """Returns a copy of a plain value, or the identity of any other, to compare later.

    A pickle is simple to compare even if it holds arrays or NaN.
    """
    if type(value) in _SCALARS and value == value:
        return type(value), value
    if not isinstance(value, _GYMNASIUMS_OWN) and _is_plain(value):
        with suppress(AttributeError, pickle.PicklingError):  # A local class cannot be pickled.
            return pickle.dumps(value)
    return _Identity(value)


def _pickle_if_small(value: object) -> bytes | None:
    try:
        pickled = cloudpickle.dumps(value)
    except Exception:  # Such as an open file. Its own `__reduce__` may raise anything.
        return None
    return pickled if len(pickled) <= _MAX_BYTES else None


def _has_fields(value: object) -> bool:
    """Returns whether it is a dataclass or a namespace whose fields are in its `__dict__`."""
    is_record = dataclasses.is_dataclass(type(value)) or isinstance(value, SimpleNamespace)
    return is_record and hasattr(value, "__dict__")


def _is_plain(value: object) -> bool:
    """Returns whether it is made of numbers and text alone, and of few of them in all."""
    waiting, items_left = [value], _MAX_ITEMS
    while waiting and items_left >= 0:
        item = waiting.pop()
        item = vars(item) if _has_fields(item) else item
        if isinstance(item, np.ndarray) and item.dtype != object:
            items_left -= item.size
        elif isinstance(item, dict | list | tuple):
            items_left -= len(item)
            if items_left >= 0:
                waiting += [*item, *item.values()] if isinstance(item, dict) else item
        elif not (item is None or isinstance(item, bool | int | float | str | np.generic)):
            return False
    return items_left >= 0
