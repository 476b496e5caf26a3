"""Action masks, wherever an environment gives one: in its observation, its info or a method."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete

from trainer.envs.interfaces import GymWrapper, RawEnv, ResetResult, Space, StepResult
from trainer.user_code import CodeError

KEY = "action_mask"


def size_for(action_space: Space) -> int:
    """Returns the length of a mask, or 0 for actions that cannot be masked."""
    if isinstance(action_space, MultiDiscrete):
        return int(action_space.nvec.sum())
    return int(action_space.n) if isinstance(action_space, Discrete) else 0


def is_in(space: Space) -> bool:
    """Returns whether the observations are dicts that hold a mask and something else."""
    return isinstance(space, Dict) and KEY in space.spaces and len(space.spaces) > 1


def without_mask(parts: Any) -> Any:
    """Returns a Dict observation, or its space, without the mask.

    If only one part is left, it returns that part and not a dict.
    """
    rest = {name: part for name, part in parts.items() if name != KEY}
    if len(rest) == 1:
        return next(iter(rest.values()))
    return Dict(rest) if isinstance(parts, Dict) else rest


def read(observation: object, info: object, size: int) -> np.ndarray:
    """Returns True for each legal action, by the mask in the observation or else in the info.

    With no mask, every action is legal.
    """
    sources = (source for source in (observation, info) if isinstance(source, Mapping))
    mask = next((source[KEY] for source in sources if source.get(KEY) is not None), None)
    if mask is None:
        return np.ones(size, bool)
    flat = np.concatenate([np.ravel(part) for part in mask]) if isinstance(mask, tuple) else mask
    legal = np.ravel(flat) > 0.5
    if legal.size != size:
        raise CodeError(f"The action mask has {legal.size} entries, for {size} actions.")
    return legal


def sample(action_space: Any, legal: np.ndarray) -> Any:
    """Returns one legal action of a Discrete or MultiDiscrete space, from the space's generator."""
    flags = legal.astype(np.int8)
    if isinstance(action_space, Discrete):
        return action_space.sample(flags)
    choices = MultiDiscrete(action_space.nvec.ravel(), seed=action_space.np_random)
    drawn = choices.sample(tuple(parts_of(action_space, flags)))
    return (drawn.reshape(action_space.shape) + action_space.start).astype(action_space.dtype)


def draw(action_space: Space, legal: np.ndarray) -> np.ndarray:
    """Returns a legal action for each row of `legal`, drawn uniformly, in a module's space."""
    scores = np.random.random(legal.shape) + legal
    if isinstance(action_space, Discrete):
        return scores.argmax(axis=1)
    return np.stack([part.argmax(axis=1) for part in parts_of(action_space, scores)], 1)


def parts_of(action_space: Any, flags: np.ndarray) -> list[np.ndarray]:
    """Splits masks along their last axis, into one for each choice that an action makes."""
    if isinstance(action_space, Discrete):
        return [flags]
    return np.split(flags, np.cumsum(action_space.nvec)[:-1], axis=-1)


class _MaskInInfo(GymWrapper):
    def reset(self, **options: Any) -> ResetResult:
        observation, info = self.env.reset(**options)
        return observation, self._with_mask(info)

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._with_mask(info)

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        return {KEY: np.array(self.env.get_wrapper_attr("action_masks")()), **info}


def with_mask_in_info(env: RawEnv) -> RawEnv:
    """Wraps a single-agent environment so that its `action_masks()` shows in each info.

    That method is sb3-contrib's convention. Any other environment is returned as it is.
    """
    is_single = isinstance(env, gymnasium.Env) and not hasattr(env.unwrapped, "get_action_space")
    has_attribute = is_single and env.has_wrapper_attr("action_masks")
    if has_attribute and callable(env.get_wrapper_attr("action_masks")):
        return _MaskInInfo(env)
    return env
