"""Chooses the two observations, A and B, that the probes show to an agent."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tree
from gymnasium.spaces import Box, Dict, Tuple

from trainer.envs import masks
from trainer.envs.agents import Agent
from trainer.envs.checks.figures import Observed
from trainer.envs.interfaces import Space
from trainer.envs.spaces import as_batched
from trainer.spec.observations import SMALLEST_IMAGE, is_image

_DRAWS = 16
_GAP, _MOST_STRETCH = 2, 5


def two_for(agent: Agent, seen: Sequence[Observed]) -> tuple[Observed, Observed]:
    """Returns two observations that are far apart, with every action legal.

    They are real ones if random play has seen two that differ, since a user's network or connector
    may rely on their scale and structure. Otherwise they are drawn from the space.
    """
    space = agent.observation_space
    seen = [Observed(_unmasked(one.observation), _unmasked(one.info)) for one in seen]
    pair = _far_apart(seen) if seen else None
    if pair is None:
        info = seen[0].info if seen else {}
        small = _near_zero(space)
        small.seed(0)
        drawn = [_unmasked(as_batched(space, small.sample())) for _ in range(_DRAWS)]
        candidates = [Observed(observation, info) for observation in drawn]
        pair = _far_apart(candidates) or (candidates[0], candidates[0])
    first, second = _set_apart(space, pair[0].observation, pair[1].observation)
    return Observed(first, pair[0].info), Observed(second, pair[1].info)


def as_vector(observation: object) -> np.ndarray:
    """Returns all the numbers in an observation."""
    parts = [np.ravel(part) for part in tree.flatten(observation)]
    return np.concatenate([[], *(part for part in parts if part.dtype.kind in "biuf")])


def _far_apart(seen: Sequence[Observed]) -> tuple[Observed, Observed] | None:
    vectors = [as_vector(one.observation) for one in seen]

    def farthest_from(index: int) -> int:
        start = vectors[index]
        gaps = [np.abs(v - start).sum() if v.shape == start.shape else 0 for v in vectors]
        return int(np.nan_to_num(gaps, posinf=0).argmax())

    first = farthest_from(0)
    second = farthest_from(first)
    return None if first == second else (seen[first], seen[second])


def _unmasked(value: Any) -> Any:
    if isinstance(value, Mapping) and value.get(masks.KEY) is not None:
        return {**value, masks.KEY: tree.map_structure(np.ones_like, value[masks.KEY])}
    return value


def _near_zero(space: Space) -> Space:
    """Returns the space with each Box cut down to a width of 2, as near to 0 as it allows."""
    if isinstance(space, Dict):
        return Dict([(name, _near_zero(part)) for name, part in space.items()])
    if isinstance(space, Tuple):
        return Tuple(map(_near_zero, space))
    if isinstance(space, Box) and not is_image(space) and space.dtype != bool:
        low, high = space.low.astype(float), space.high.astype(float)
        start = np.clip(-1.0, low, np.maximum(high - 2, low))
        dtype: Any = space.dtype
        end = np.minimum(start + 2, high)
        return Box(np.asarray(start, dtype), np.asarray(end, dtype), dtype=dtype)
    return copy.deepcopy(space)


def _set_apart(space: Space, first: Any, second: Any) -> tuple[Any, Any]:
    """Makes two observations easier to tell apart.

    Random play may stay in a corner of the space, and two frames may differ in a few pixels.
    """
    if isinstance(space, Dict):
        pairs = {name: _set_apart(part, first[name], second[name]) for name, part in space.items()}
        first, second = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
        return first, second
    if isinstance(space, Tuple):
        first, second = zip(*map(_set_apart, space, first, second), strict=True)
        return first, second
    if not isinstance(space, Box):
        return first, second
    if is_image(space) and sorted(space.shape)[1] >= SMALLEST_IMAGE:
        dark, bright = (space.low, space.high) if space.is_bounded() else (0, 1)
        is_near = np.indices(space.shape)[1] < space.shape[1] / 3
        first, second = np.where(is_near, bright, dark), np.where(is_near, dark, bright)
    elif 0 < (gap := np.abs(np.subtract(first, second, dtype=float)).max(initial=0)) < 1:
        middle, half = np.add(first, second) / 2, np.subtract(first, second) / 2
        half = half * min(_GAP / gap, _MOST_STRETCH)
        first, second = (np.clip(middle + way, space.low, space.high) for way in (half, -half))
    return np.asarray(first, space.dtype), np.asarray(second, space.dtype)
