"""Action masks, wherever an environment gives one: in its observation, its info or a method."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete

from trainer.user_code import CodeError

KEY = "action_mask"


def size_for(actions: gymnasium.Space[Any]) -> int:
    """How many numbers a mask holds. 0 for actions that cannot be masked."""
    if isinstance(actions, MultiDiscrete):
        return int(actions.nvec.sum())
    return int(actions.n) if isinstance(actions, Discrete) else 0


def is_in(space: gymnasium.Space[Any]) -> bool:
    return isinstance(space, Dict) and KEY in space.spaces and len(space.spaces) > 1


def less_the_mask(parts: Any) -> Any:
    """Of a Dict observation, or of its space. One other part stands alone."""
    rest = {name: each for name, each in parts.items() if name != KEY}
    if len(rest) == 1:
        return next(iter(rest.values()))
    return Dict(rest) if isinstance(parts, Dict) else rest


def read(observation: Any, info: Any, size: int) -> np.ndarray:
    """True for each legal action. With no mask, all are."""
    holders = (each for each in (observation, info) if isinstance(each, Mapping))
    mask = next((each[KEY] for each in holders if each.get(KEY) is not None), None)
    if mask is None:
        return np.ones(size, bool)
    flat = np.concatenate([np.ravel(each) for each in mask]) if isinstance(mask, tuple) else mask
    legal = np.ravel(flat) > 0.5
    if legal.size != size:
        raise CodeError(f"The action mask has {legal.size} entries, for {size} actions.")
    return legal


def sample(actions: Any, legal: np.ndarray) -> Any:
    flags = legal.astype(np.int8)
    if isinstance(actions, Discrete):
        return actions.sample(flags)
    choices = MultiDiscrete(actions.nvec.ravel(), seed=actions.np_random)
    drawn = choices.sample(tuple(parts_of(actions, flags)))
    return (drawn.reshape(actions.shape) + actions.start).astype(actions.dtype)


def draw(actions: Any, legal: np.ndarray) -> np.ndarray:
    """A legal action for each row, all equally likely. `actions` is a module's space."""
    lots = np.random.random(legal.shape) + legal
    if isinstance(actions, Discrete):
        return lots.argmax(axis=1)
    return np.stack([each.argmax(axis=1) for each in parts_of(actions, lots)], 1)


def parts_of(actions: Any, flags: np.ndarray) -> list[np.ndarray]:
    """Along the last axis, one for each choice that an action makes."""
    if isinstance(actions, Discrete):
        return [flags]
    return np.split(flags, np.cumsum(actions.nvec)[:-1], axis=-1)


class _MaskInInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        return observation, self._with_mask(info)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._with_mask(info)

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        return {KEY: np.array(self.env.get_wrapper_attr("action_masks")()), **info}


def with_mask_in_info(env: Any) -> Any:
    """For one agent's environment that has an `action_masks()` method, as sb3-contrib asks."""
    is_single = isinstance(env, gymnasium.Env) and not hasattr(env.unwrapped, "get_action_space")
    has_method = is_single and env.has_wrapper_attr("action_masks")
    return (
        _MaskInInfo(env) if has_method and callable(env.get_wrapper_attr("action_masks")) else env
    )
