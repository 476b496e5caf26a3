"""Notes what a package's callbacks change in the environment, so that a checkpoint can hold it.

An environment changes itself only inside `step` and `reset`. An attribute that differs from one
such call to the next was therefore set from outside, as a curriculum's stage is.
"""

import copy
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium
import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback

from trainer.envs import registry

STATE = "EnvChanges 0"
"""Its key among the callbacks of a checkpoint."""
_MOST_ITEMS = 1000
"""A larger attribute is data and not a setting, and would be slow to compare at each episode."""

Attributes = dict[tuple[str, str], Any]
"""Plain values, by the class of the environment or wrapper and the attribute's name."""


class _Watch:
    """Follows the first environment of a runner."""

    def __init__(self, vector_env: Any, env_config: dict[str, Any]) -> None:
        self._env = vector_env.envs[0]
        self._env_config = copy.deepcopy({k: v for k, v in env_config.items() if _is_plain(v)})
        self._changed: set[tuple[str, str]] = set()
        self._before: Attributes | None = None
        for name in ("step", "reset"):
            setattr(vector_env, name, partial(self._compare_and_call, getattr(vector_env, name)))

    def remember(self) -> None:
        """Call it before other code gets its hands on the environment."""
        if self._before is None:
            self._before = self._pickled()

    def changes(self) -> dict[str, Any]:
        self._compare()
        self.remember()
        now = _attributes_of(self._env)
        changed = {key: now[key] for key in self._changed & now.keys()}
        return {"env_config": self._env_config, "attributes": changed}

    def _pickled(self) -> Attributes:
        """Bytes are a copy, and compare simply whether they hold arrays or NaN."""
        return {key: pickle.dumps(value) for key, value in _attributes_of(self._env).items()}

    def _compare(self) -> None:
        if (before := self._before) is not None:
            self._changed |= {key for key, now in self._pickled().items() if before.get(key) != now}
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
    for (kind, name), value in attributes.items():
        if kind not in layers:
            continue
        held = vars(layers[kind])
        if isinstance(held.get(name), dict) and isinstance(value, dict):
            held[name].clear()  # In place, since other parts of the environment may share it.
            held[name].update(value)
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
        for value in vars(layer).values():
            is_env = isinstance(value, gymnasium.Env)
            if id(value) not in seen and (
                is_env or registry.is_game(value, "ParallelEnv", "AECEnv")
            ):
                seen.add(id(value))
                waiting.append(value)


def _attributes_of(env: Any) -> Attributes:
    return {
        (type(layer).__name__, name): dict(value) if isinstance(value, dict) else value
        for layer in _layers_of(env)
        for name, value in vars(layer).items()
        if _is_plain(value)
    }


def _is_plain(value: Any, depth: int = 4) -> bool:
    """Returns whether it is made of numbers and text alone, and is small."""
    if isinstance(value, np.ndarray):
        return value.size <= _MOST_ITEMS and value.dtype != object
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else value
        is_small = depth > 0 and len(value) <= _MOST_ITEMS
        return is_small and all(_is_plain(item, depth - 1) for item in items)
    return value is None or isinstance(value, bool | int | float | str | np.generic)
