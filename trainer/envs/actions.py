"""An action as a module gives it, and as its environment takes it.

RLlib's distributions give choices that count from 0, and flat vectors of floats. So a module acts
in `module_space`, and `decode` turns what it gives into an element of the environment's space.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from trainer.envs.spaces import SpaceError

_WIDEST = 1e9
"""A bound beyond this stands for none. Scaled to such a range, a float32 has no small values."""


def module_space(space: Any, *, is_own: bool = False) -> Any:
    """Returns the space in which a module acts.

    A network of the user's own may have a distribution of its own, so it loses only the starts.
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


def _flat_floats(box: Any) -> Box:
    """Whole numbers are reached by rounding, so each gets an interval of the same width."""
    low, high = (bound.astype(np.float64).ravel() for bound in (box.low, box.high))
    if box.dtype.kind != "f":
        low = np.where(box.bounded_below.ravel(), low - 0.5, -np.inf)
        high = np.where(box.bounded_above.ravel(), high + 0.5, np.inf)
    low, high = np.where(low < -_WIDEST, -np.inf, low), np.where(high > _WIDEST, np.inf, high)
    dtype = np.float64 if box.dtype == np.float64 else np.float32
    return Box(low.astype(dtype), high.astype(dtype), dtype=dtype)


def decode(space: Any, action: Any) -> Any:
    """Returns the element of the environment's space that a module's action stands for."""
    return _by_part(_decoded, space, action)


def _decoded(space: Any, action: Any) -> Any:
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
            return _within(space, values)
    elif space.contains(action):
        return action
    raise SpaceError(f"A module gave the action {action!r:.200}, which stands for none in {space}.")


def _within(box: Any, values: np.ndarray) -> np.ndarray:
    if box.dtype.kind != "f":
        values = np.clip(np.rint(values.astype(np.float64)), *float_bounds(box)).astype(box.dtype)
    return np.asarray(np.clip(values, box.low, box.high), box.dtype)


def float_bounds(box: Any) -> tuple[np.ndarray, np.ndarray]:
    """The largest 64-bit integers round upwards as floats, and would wrap around in a cast back."""
    low, high = box.low.astype(np.float64), box.high.astype(np.float64)
    return low, high if box.dtype.kind == "f" else np.ceil(np.nextafter(high, -np.inf))


def encode(space: Any, target: Any, action: Any) -> Any:
    """Returns the element of `target`, a module's space, that `decode` turns into the action."""

    def encoded(part: Any, value: Any, target_part: Any) -> Any:
        counted = np.asarray(value, target_part.dtype) - getattr(part, "start", 0)
        return np.reshape(counted, target_part.shape).astype(target_part.dtype)[()]

    return _by_part(encoded, space, action, target)


def normalize(space: Any, action: Any) -> Any:
    """Undoes the scaling that `normalize_actions` asks for, in a module's space.

    RLlib's own gives NaN for a Box that it does not scale, and for one with two equal bounds.
    """

    def normalized(part: Any, value: Any) -> Any:
        if not (isinstance(part, Box) and part.is_bounded()):
            return value
        if part.dtype in (np.float32, np.float64):
            width = np.where(part.high > part.low, part.high - part.low, 1)
            return np.asarray((value - part.low) * 2 / width - 1, part.dtype)
        return value - part.low if np.issubdtype(part.dtype, np.integer) else value

    return _by_part(normalized, space, action)


def _by_part(convert: Callable[..., Any], space: Any, *alike: Any) -> Any:
    if isinstance(space, Dict):
        return {
            name: _by_part(convert, part, *(whole[name] for whole in alike))
            for name, part in space.items()
        }
    if isinstance(space, Tuple):
        return tuple(_by_part(convert, *parts) for parts in zip(space, *alike, strict=True))
    return convert(space, *alike)
