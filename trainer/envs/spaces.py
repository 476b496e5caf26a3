"""Gymnasium's spaces: their parts, their elements, and strict JSON, in which null is infinite."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from trainer.envs import masks
from trainer.envs.interfaces import Space
from trainer.user_code import CodeError

ARRAYS = (Box, Discrete, MultiDiscrete, MultiBinary)
"""The spaces whose elements have one shape."""


class SpaceError(CodeError):
    """An observation, a reward or an action does not suit the environment's spaces."""


def leaves_of(space: Space, path: str = "") -> Iterator[tuple[str, Space]]:
    """Yields each part that is neither a Dict nor a Tuple, after its path, such as `['arm'][0]`."""
    if isinstance(space, Dict):
        for key, part in space.items():
            yield from leaves_of(part, f"{path}[{key!r}]")
    elif isinstance(space, Tuple):
        for index, part in enumerate(space):
            yield from leaves_of(part, f"{path}[{index}]")
    else:
        yield path, space


def outline_of(space: Space) -> str:
    """Returns what a network's layers depend on: each part's kind and size, but not its bounds."""

    def outline(part: Space) -> str:
        choices = getattr(part, "nvec", part.n if isinstance(part, Discrete) else None)
        sizes = part.shape or () if choices is None else np.ravel(choices)
        return f"{type(part).__name__}({', '.join(map(str, sizes))})"

    return ", ".join(f"{path} {outline(part)}".strip() for path, part in leaves_of(space))


def shape_fault(
    space: Space | None, value: Any, path: str = "", *, may_reshape: bool = False
) -> str:
    """Returns where a value's shape or structure differs from the space's, or "" if nowhere.

    With `may_reshape`, an array may be flat, or differ in axes of length 1.
    """
    where = path or "it"
    if isinstance(space, ARRAYS):
        try:
            shape = np.shape(value)
        except ValueError:
            return f"{where} has rows of unlike lengths, and the space the shape {space.shape}"
        if value is None or isinstance(value, Mapping | str):
            return f"{where} is {value!r:.200}, and the space has the shape {space.shape}"
        if shape != space.shape and not (may_reshape and _is_reshaped(shape, space.shape or ())):
            return f"{where} has the shape {shape}, and the space {space.shape}"
        return ""
    if isinstance(space, Dict):
        keys: Any = space.keys()
        if not (isinstance(value, Mapping) and value.keys() == keys):
            given = f"has the keys {list(value)}" if isinstance(value, Mapping) else "is no dict"
            return f"{where} {given}, and the space has the keys {list(keys)}"
    elif isinstance(space, Tuple):
        keys = range(len(space))
        if not (isinstance(value, tuple | list | np.ndarray) and len(value) == len(space)):
            return f"{where} is {value!r:.200}, and the space is a Tuple of {len(space)}"
    else:
        return ""
    faults = (
        shape_fault(space[key], value[key], f"{path}[{key!r}]", may_reshape=may_reshape)
        for key in keys
    )
    return next(filter(None, faults), "")


def _is_reshaped(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Returns whether `shape` is `wanted` or its flat form, leaving aside axes of length 1."""
    axes = [length for length in shape if length != 1]
    wanted_axes = [length for length in wanted if length != 1]
    return axes in (wanted_axes, [math.prod(wanted)])


def as_batched(space: Space | None, value: Any) -> Any:
    """Returns an element of the right shape as a vector of environments would hand it on.

    Each part is then an array, and of floats if its space is.
    """
    if isinstance(space, Dict):
        return {key: as_batched(part, value[key]) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(map(as_batched, space, value))
    if isinstance(space, ARRAYS):
        dtype = space.dtype if np.dtype(space.dtype).kind == "f" else None
        return np.asarray(value, dtype).reshape(space.shape or ())[()]
    return value


def to_data(space: Space) -> dict[str, Any]:
    """Returns the space as JSON data, which `from_data` reads back."""
    match space:
        case Box():
            bounds = {"low": _bound(space.low), "high": _bound(space.high)}
            return {"type": "Box", **bounds, "shape": list(space.shape), "dtype": str(space.dtype)}
        case Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case MultiDiscrete():
            start = {"start": space.start.tolist()} if space.start.any() else {}
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), **start}
        case MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape)}
        case Dict():
            return {
                "type": "Dict",
                "spaces": {str(key): to_data(part) for key, part in space.items()},
            }
        case Tuple():
            return {"type": "Tuple", "spaces": [to_data(part) for part in space]}
    raise TypeError(f"RLlib's networks cannot take a {type(space).__name__} space.")


def from_data(data: Mapping[str, Any]) -> Space:
    match data["type"]:
        case "Box":
            shape, dtype = tuple(data["shape"]), data.get("dtype", "float32")
            low = _filled(data.get("low"), -np.inf, shape)
            high = _filled(data.get("high"), np.inf, shape)
            if np.issubdtype(dtype, np.floating):
                low, high = low.astype(dtype), high.astype(dtype)
            return Box(low, high, shape, dtype)
        case "Discrete":
            return Discrete(data["n"], start=data.get("start", 0))
        case "MultiDiscrete":
            return MultiDiscrete(data["nvec"], start=data.get("start"))
        case "MultiBinary":
            return MultiBinary(data["shape"])
        case "Dict":
            return Dict([(name, from_data(part)) for name, part in data["spaces"].items()])
    return Tuple(map(from_data, data["spaces"]))


def _bound(values: np.ndarray) -> object:
    """Returns a Box's bound as JSON data: one number if all are equal, and None for infinity."""
    listed = np.where(np.isfinite(values), values.astype(object), np.array(None))
    return listed.flat[0] if len(np.unique(values)) == 1 else listed.tolist()


def _filled(bound: object, infinity: float, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes `_bound`: returns an array of that shape, with `infinity` in the place of None."""
    values = np.array(bound, dtype=object)
    filled = np.where(values == np.array(None), infinity, values).tolist()
    return np.array(np.broadcast_to(filled, shape))


def element_of(space: Space, value: object, name: str, *, bounded: bool = False) -> Any:
    """Returns the element of the space that JSON data stands for.

    Raises ValueError, which names the part that does not suit. A Box's numbers may lie outside its
    bounds, unless `bounded`.
    """
    if isinstance(space, Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            raise ValueError(f"{name} must have exactly the keys {', '.join(space)}.")
        return {
            key: element_of(part, value[key], f"{name}.{key}", bounded=bounded)
            for key, part in space.items()
        }
    if isinstance(space, Tuple):
        if not isinstance(value, list | tuple) or len(value) != len(space):
            raise ValueError(f"{name} must be a list of {len(space)}.")
        return tuple(
            element_of(part, value[index], f"{name}.{index}", bounded=bounded)
            for index, part in enumerate(space)
        )
    try:
        # Among numbers, one long string would make NumPy pad them all to its length.
        has_text = str in map(type, np.array(value, object).ravel())
        given = np.asarray(None if has_text else value)
    except ValueError:
        raise ValueError(f"{name} has rows of unlike lengths.") from None
    if given.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold only numbers.")
    if given.shape != space.shape:
        raise ValueError(f"{name} has the shape {given.shape}, and its space {space.shape}.")
    with np.errstate(over="ignore", invalid="ignore"):
        element = given.astype(space.dtype)
        network_input = element.astype(np.float32) if element.dtype == np.float64 else element
    if element.dtype.kind == "f":
        if not np.isfinite(network_input).all():
            raise ValueError(f"{name} holds a number that is not finite as a float32.")
    elif (element != given).any():
        raise ValueError(f"{name} must hold whole numbers that fit {space.dtype}.")
    if (bounded or not isinstance(space, Box)) and not space.contains(element):
        raise ValueError(f"{name} is {str(value)[:80]}, which is not in {str(space)[:200]}.")
    return element[()] if isinstance(space, Discrete) else element


def example_of(space: Space, *, is_mask: bool = False) -> Any:
    """Returns an element as JSON data, with values near 0, or 1 for a mask.

    A Dict or a Tuple is `{parts}`, and an array of over 64 numbers is `{fill, shape}`.
    """
    if isinstance(space, Dict):
        return {
            "parts": {
                str(name): example_of(part, is_mask=name == masks.KEY)
                for name, part in space.items()
            }
        }
    if isinstance(space, Tuple):
        return {"parts": [example_of(part) for part in space]}
    low: Any
    high: Any
    if isinstance(space, Box):
        low, high = space.low, space.high
    elif isinstance(space, Discrete | MultiDiscrete):
        low = space.start
        high = low + (space.n if isinstance(space, Discrete) else space.nvec) - 1
    else:
        low, high = 0, 1
    values = np.clip(np.full(space.shape or (), int(is_mask)), low, high).astype(space.dtype)
    if values.size > 64:
        return {"fill": values.flat[0].item(), "shape": list(values.shape)}
    return values.tolist()
