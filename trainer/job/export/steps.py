"""What an env runner's connectors do to observations and actions, written again in torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.numpy import SMALL_NUMBER
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from trainer.envs import masks
from trainer.envs.actions import float_bounds
from trainer.envs.agents import SINGLE_AGENT, Agent
from trainer.envs.connectors import FlattenAnySpace, MoveChannelsLast, ScaleImages, pixel_range
from trainer.envs.masking import ReadActionMask
from trainer.spec.model import Spec
from trainer.spec.observations import is_flattened

Step = Callable[[Any, Any], Any]
"""From a batch of observations, and the index of each one's agent, to the next form of it."""


def observation_steps(spec: Spec, connectors: Sequence[Any], agents: list[Agent]) -> Iterator[Step]:
    """`agents` have like spaces. Frames are stacked last, and are left to the caller."""
    agent, several = agents[0], agents[0].id != SINGLE_AGENT
    for connector in connectors:
        arriving = connector.input_observation_space
        if isinstance(connector, ReadActionMask) and agent.id in connector.taken_out:
            yield lambda seen, _: masks.less_the_mask(seen)
        elif type(connector).__name__ in ("FlattenObservations", FlattenAnySpace.__name__):
            space = arriving[agent.id] if several else arriving
            if is_flattened(spec, Agent(agent.id, space, agent.action_space)):
                yield _flattening(space)
        elif isinstance(connector, ScaleImages) and agent.id in connector.agent_ids:
            yield _scaling(arriving[agent.id] if several else arriving)
        elif isinstance(connector, MoveChannelsLast) and agent.id in connector.agent_ids:
            yield lambda seen, _: seen.permute(0, 2, 3, 1)
        elif isinstance(connector, MeanStdFilter):
            state = connector.get_state()
            yield _normalising([state[each.id if several else None] for each in agents])


def _flattening(space: Any) -> Step:
    parts = tree.flatten(get_base_struct_from_space(space))

    def flat(values: Any, part: Any) -> list[Any]:
        if isinstance(part, Discrete | MultiDiscrete):
            sizes = np.ravel(part.n if isinstance(part, Discrete) else part.nvec).tolist()
            columns = values.reshape(-1, len(sizes)).long()
            ranges = map(_one_hot_order, np.ravel(part.start).tolist(), sizes)
            return [(columns[:, i, None] == order).float() for i, order in enumerate(ranges)]
        return [values.reshape(-1, int(np.prod(part.shape))).float()]

    def step(seen: Any, _: Any) -> Any:
        pairs = zip(tree.flatten(seen), parts, strict=True)
        return torch.cat([piece for pair in pairs for piece in flat(*pair)], dim=1)

    return step


def _one_hot_order(start: int, size: int) -> Any:
    return torch.tensor(sorted(range(start, start + size), key=lambda value: value % size))


def _scaling(space: Box) -> Step:
    low, width = pixel_range(space)
    return lambda seen, _: (seen.float() - low) / width


def _normalising(filters: list[dict[str, Any]]) -> Step:
    """Each agent has a filter of its own."""
    stats = [RunningStat.from_state(each["running_stats"][0]) for each in filters]
    mean = torch.tensor(np.stack([each.mean for each in stats]), dtype=torch.float32)
    spread = torch.tensor(np.stack([each.std + SMALL_NUMBER for each in stats]))
    limit = filters[0]["clip_by_value"]

    def step(seen: Any, agent: Any) -> Any:
        row = 0 if agent is None else agent
        return ((seen.float() - mean[row]) / spread[row].float()).clamp(-limit, limit)

    return step


def decoded(action: Any, acted_in: Any, space: Any, *, is_normalised: bool) -> Any:
    """Returns a batch of one part of an action, from a module's space into the environment's."""
    if isinstance(space, Box):
        action = _in_box(action, acted_in, space, is_normalised=is_normalised)
    elif np.any(start := getattr(space, "start", 0)):
        action = action + torch.tensor(np.reshape(start, acted_in.shape).astype(np.int64))
    return action.reshape(-1, *space.shape).to(getattr(torch, action_dtype(space).name))


def action_dtype(space: Any) -> np.dtype[Any]:
    """It is the space's own, but float32 for a float64 whose bounds a float32 can hold."""
    if space.dtype != np.float64:
        return space.dtype
    with np.errstate(over="ignore"):
        fits = all((bound.astype(np.float32) == bound).all() for bound in (space.low, space.high))
    return np.dtype(np.float32 if fits else np.float64)


def _in_box(action: Any, acted_in: Box, space: Box, *, is_normalised: bool) -> Any:
    is_float = space.dtype is not None and space.dtype.kind == "f"
    dtype = torch.float32 if is_float and action_dtype(space) != np.float64 else torch.float64
    action = action.reshape(-1, acted_in.low.size).to(dtype)

    def row(bound: np.ndarray) -> Any:
        return torch.tensor(bound.astype(np.float64).ravel(), dtype=dtype)

    if is_normalised and acted_in.is_bounded():
        action = row(acted_in.low) + (action + 1) * row(acted_in.high - acted_in.low) / 2
    low, high = (row(bound) for bound in float_bounds(space))
    return torch.minimum(torch.maximum(action if is_float else action.round(), low), high)
