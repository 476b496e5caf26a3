"""An action as a module gives it, and as its environment takes it.

RLlib's distributions give choices that count from 0, and flat vectors of floats. So a module acts
in `module_space`, and `decode` turns what it gives into an element of the environment's space.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from trainer.envs.interfaces import Space
from trainer.envs.spaces import SpaceError

_LARGEST_BOUND = 1e9
"""A bound beyond this counts as infinite: a float32 scaled to it could not hold small values."""


def module_space(space: Space, *, is_own: bool = False) -> Space:
    """Returns the space in which a module acts.

    `is_own` marks a custom network. That may have a distribution of its own, so its space changes
    only in that choices count from 0.
    """
    match space:
        case Dict():
            parts = [(name, module_space(part, is_own=is_own)) for name, part in space.items()]
            return Dict(parts)
        case Tuple():
            return Tuple(module_space(part, is_own=is_own) for part in space)
        case Discrete() if space.start:
            return Discrete(int(space.n))
        case MultiDiscrete() if space.start.any() or (space.nvec.ndim != 1 and not is_own):
            return MultiDiscrete(space.nvec if is_own else space.nvec.ravel())
        case MultiBinary() if not is_own:
            return MultiDiscrete(np.full(space.shape, 2).ravel())
        case Box() if not is_own:
            return _flat_floats(space)
    return space


def _flat_floats(box: Box) -> Box:
    """Returns the Box as a flat vector of floats.

    Integers are reached by rounding, so their bounds widen by 0.5 to give each an equal interval.
    """
    low, high = (bound.astype(np.float64).ravel() for bound in (box.low, box.high))
    if np.dtype(box.dtype).kind != "f":
        low = np.where(box.bounded_below.ravel(), low - 0.5, -np.inf)
        high = np.where(box.bounded_above.ravel(), high + 0.5, np.inf)
    low, high = (
        np.where(low < -_LARGEST_BOUND, -np.inf, low),
        np.where(high > _LARGEST_BOUND, np.inf, high),
    )
    dtype = np.float64 if box.dtype == np.float64 else np.float32
    return Box(low.astype(dtype), high.astype(dtype), dtype=dtype)


def decode(space: Any, action: Any) -> Any:
    """Returns the element of the environment's space that a module's action stands for."""
    is_choice = type(space) is Discrete and isinstance(action, np.integer)
    if is_choice and 0 <= action < space.n:  # The usual case, and so worth a short cut.
        return space.start + int(action)
    return _map_leaves(_decode_leaf, space, action)


def _decode_leaf(space: Space, action: Any) -> Any:
    if isinstance(space, Discrete):
        choice = np.asarray(action).item()
        if 0 <= choice < space.n:
            return np.dtype(space.dtype).type(int(choice) + int(space.start))
    elif isinstance(space, MultiDiscrete | MultiBinary):
        choices = np.reshape(action, space.shape).astype(np.int64)
        if ((choices >= 0) & (choices < getattr(space, "nvec", 2))).all():
            return np.asarray(choices + getattr(space, "start", 0), space.dtype)
    elif isinstance(space, Box):
        values = np.reshape(action, space.shape)
        if np.isfinite(values).all():
            return _clip_to_box(space, values)
    elif space.contains(action):
        return action
    raise SpaceError(f"A module gave the action {action!r:.200}, which stands for none in {space}.")


def _clip_to_box(box: Box, values: np.ndarray) -> np.ndarray:
    if np.dtype(box.dtype).kind != "f":
        values = np.clip(np.rint(values.astype(np.float64)), *float_bounds(box)).astype(box.dtype)
    return np.asarray(np.clip(values, box.low, box.high), box.dtype)


def float_bounds(box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Returns the Box's bounds as float64s that can be cast back to its dtype.

    The largest 64-bit integers round upwards as floats, and would wrap around in that cast.
    """
    low, high = box.low.astype(np.float64), box.high.astype(np.float64)
    if np.dtype(box.dtype).kind != "f":
        high = np.ceil(np.nextafter(high, -np.inf))
    return low, high


def encode(space: Space, target: Space, action: Any) -> Any:
    """Returns the element of `target`, a module's space, that `decode` turns into the action."""

    def encoded(part: Any, value: Any, target_part: Any) -> Any:
        from_zero = np.asarray(value, target_part.dtype) - getattr(part, "start", 0)
        return np.reshape(from_zero, target_part.shape).astype(target_part.dtype)[()]

    return _map_leaves(encoded, space, action, target)


def normalize(space: Space, action: object) -> Any:
    """Undoes the scaling that `normalize_actions` asks for, in a module's space.

    RLlib's own gives NaN for a Box that it does not scale, and for one with two equal bounds.
    """

    def normalized(part: Space, value: object) -> Any:
        if not (isinstance(part, Box) and part.is_bounded()):
            return value
        if part.dtype in (np.float32, np.float64):
            width = np.where(part.high > part.low, part.high - part.low, 1)
            return np.asarray((value - part.low) * 2 / width - 1, part.dtype)
        return value - part.low if np.issubdtype(part.dtype, np.integer) else value

    return _map_leaves(normalized, space, action)


def _map_leaves(convert: Callable[..., Any], space: Space, *values: Any) -> Any:
    """Calls `convert` on each leaf of a nested space, with the matching leaf of each value."""
    if isinstance(space, Dict):
        return {
            name: _map_leaves(convert, part, *(value[name] for value in values))
            for name, part in space.items()
        }
    if isinstance(space, Tuple):
        return tuple(_map_leaves(convert, *parts) for parts in zip(space, *values, strict=True))
    return convert(space, *values)
