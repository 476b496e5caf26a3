"""Gymnasium's spaces as strict JSON. A bound of null is infinite."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from trainer.envs import masks


def to_data(space: Space[Any]) -> dict[str, Any]:
    match space:
        case Box():
            bounds = {"low": _bound(space.low), "high": _bound(space.high)}
            return {"type": "Box", **bounds, "shape": list(space.shape), "dtype": str(space.dtype)}
        case Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist()}
        case MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape)}
        case Dict():
            return {"type": "Dict", "spaces": {str(k): to_data(each) for k, each in space.items()}}
        case Tuple():
            return {"type": "Tuple", "spaces": [to_data(each) for each in space]}
    raise TypeError(f"RLlib's networks cannot take a {type(space).__name__} space.")


def from_data(data: Mapping[str, Any]) -> Space[Any]:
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
            return MultiDiscrete(data["nvec"])
        case "MultiBinary":
            return MultiBinary(data["shape"])
        case "Dict":
            return Dict([(name, from_data(each)) for name, each in data["spaces"].items()])
    return Tuple(map(from_data, data["spaces"]))


def _bound(values: np.ndarray) -> Any:
    """One number, if they are all the same."""
    listed = np.where(np.isfinite(values), values.astype(object), np.array(None))
    return listed.flat[0] if len(np.unique(values)) == 1 else listed.tolist()


def _filled(bound: Any, infinity: float, shape: tuple[int, ...]) -> np.ndarray:
    values = np.array(bound, dtype=object)
    filled = np.where(values == np.array(None), infinity, values).tolist()
    return np.array(np.broadcast_to(filled, shape))


def element_of(space: Space[Any], value: Any, name: str, *, bounded: bool = False) -> Any:
    """From plain data. Raises ValueError, which names the part that does not suit.

    A Box's numbers may lie outside its bounds, unless `bounded`.
    """
    if isinstance(space, Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            raise ValueError(f"{name} must have exactly the keys {', '.join(space)}.")
        return {
            k: element_of(s, value[k], f"{name}.{k}", bounded=bounded) for k, s in space.items()
        }
    if isinstance(space, Tuple):
        if not isinstance(value, list | tuple) or len(value) != len(space):
            raise ValueError(f"{name} must be a list of {len(space)}.")
        parts = enumerate(zip(space, value, strict=True))
        return tuple(element_of(*each, f"{name}.{at}", bounded=bounded) for at, each in parts)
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
        as_fed = element.astype(np.float32) if element.dtype == np.float64 else element
    if element.dtype.kind == "f":
        if not np.isfinite(as_fed).all():
            raise ValueError(f"{name} holds a number that is not finite as a float32.")
    elif (element != given).any():
        raise ValueError(f"{name} must hold whole numbers that fit {space.dtype}.")
    if (bounded or not isinstance(space, Box)) and not space.contains(element):
        raise ValueError(f"{name} is {str(value)[:80]}, which is not in {str(space)[:200]}.")
    return element[()] if isinstance(space, Discrete) else element


def example_of(space: Space[Any], *, is_mask: bool = False) -> Any:
    """An element as plain data: near 0, or for a mask 1.

    A Dict or a Tuple is `{parts}`, and an array of over 64 numbers is `{fill, shape}`.
    """
    if isinstance(space, Dict):
        return {
            "parts": {
                str(name): example_of(each, is_mask=name == masks.KEY)
                for name, each in space.items()
            }
        }
    if isinstance(space, Tuple):
        return {"parts": [example_of(each) for each in space]}
    low, high = (
        (space.low, space.high) if isinstance(space, Box) else (getattr(space, "start", 0), None)
    )
    values = np.clip(np.full(space.shape or (), int(is_mask)), low, high).astype(space.dtype)
    if values.size > 64:
        return {"fill": values.flat[0].item(), "shape": list(values.shape)}
    return values.tolist()
