"""What an env runner's connectors do to observations and actions, written again in torch."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.connectors.common.frame_stacking import FrameStacking
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.module_to_env import NormalizeAndClipActions
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.numpy import SMALL_NUMBER
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from ray.rllib.utils.typing import TensorStructType

from trainer import ray_internals
from trainer.envs import masks
from trainer.envs.actions import float_bounds
from trainer.envs.agents import SINGLE_AGENT, Agent
from trainer.envs.connectors import (
    FlattenAnySpace,
    MoveChannelsLast,
    ScaleImages,
    StackFrames,
    pixel_range,
)
from trainer.envs.interfaces import Space
from trainer.envs.masking import ReadActionMask
from trainer.external.acting import PLUMBING
from trainer.user_code import CodeError

Step = Callable[[TensorStructType, torch.Tensor | None], TensorStructType]
"""Takes a batch of observations and the index of each one's agent, and returns the batch."""


STACKING = (StackFrames, FrameStacking)
_FLATTENING = (FlattenObservations, FlattenAnySpace)
_REWRITTEN = (ReadActionMask, ScaleImages, MoveChannelsLast, MeanStdFilter, *_FLATTENING, *STACKING)


def connectors_of(runner: EnvRunner) -> list[ConnectorV2]:
    """Returns those that change observations. Raises CodeError for any that has no step here.

    A subclass has none, since it may do anything.
    """
    to_module = [c for c in ray_internals.connectors_to_module(runner) if type(c) not in PLUMBING]
    refused = [connector for connector in to_module if type(connector) not in _REWRITTEN]
    refused += [c for c in ray_internals.connectors_to_env(runner) if type(c) not in PLUMBING]
    if refused:
        names = ", ".join(type(connector).__name__ for connector in refused)
        raise CodeError(
            f"{names} cannot be exported: that connector is Python, outside the network."
        )
    for connector, following in pairwise(to_module):
        if type(connector) in STACKING:
            names = f"{type(following).__name__} after {type(connector).__name__}"
            raise CodeError(f"{names} cannot be exported: frames must be stacked last.")
    return to_module


def observation_steps(connectors: Sequence[ConnectorV2], agents: list[Agent]) -> Iterator[Step]:
    """Yields a step for each connector that changes observations.

    `agents` have the same spaces. Frames are stacked last, which is left to the caller.
    """
    agent, several = agents[0], agents[0].id != SINGLE_AGENT
    for connector in connectors:
        spaces = (connector.input_observation_space, connector.observation_space)
        before, after = (space[agent.id] if several else space for space in spaces)
        if isinstance(connector, ReadActionMask) and agent.id in connector.taken_out:
            yield lambda observations, _: masks.without_mask(observations)
        elif isinstance(connector, _FLATTENING) and before != after:
            is_rllibs = isinstance(connector, FlattenObservations)
            if removed := is_rllibs and ray_internals.keys_removed_by(connector):
                before = Dict([item for item in before.items() if item[0] not in removed])
                yield _keeping(list(before))
            yield _flattening(before)
        elif isinstance(connector, ScaleImages) and agent.id in connector.agent_ids:
            yield _scaling(before)
        elif isinstance(connector, MoveChannelsLast) and agent.id in connector.agent_ids:
            yield lambda observations, _: observations.permute(0, 2, 3, 1)
        elif isinstance(connector, MeanStdFilter) and isinstance(before, Box):
            state = connector.get_state()
            yield _normalising([state[player.id if several else None] for player in agents])


def _keeping(keys: list[str]) -> Step:
    return lambda observations, _: {key: observations[key] for key in keys}


def _flattening(space: Space) -> Step:
    parts = tree.flatten(get_base_struct_from_space(space))

    def flat(values: torch.Tensor, part: Space) -> list[torch.Tensor]:
        if isinstance(part, Discrete | MultiDiscrete):
            sizes = np.ravel(part.n if isinstance(part, Discrete) else part.nvec).tolist()
            columns = values.reshape(-1, len(sizes)).long()
            orders = map(_one_hot_order, np.ravel(part.start).tolist(), sizes)
            return [(columns[:, i, None] == order).float() for i, order in enumerate(orders)]
        return [values.reshape(-1, int(np.prod(part.shape or ()))).float()]

    def step(observations: TensorStructType, _: object) -> torch.Tensor:
        pairs = zip(tree.flatten(observations), parts, strict=True)
        return torch.cat([piece for pair in pairs for piece in flat(*pair)], dim=1)

    return step


def _one_hot_order(start: int, size: int) -> torch.Tensor:
    """Returns the value that each place of a one-hot vector stands for, as `flattened` has it."""
    return torch.tensor(sorted(range(start, start + size), key=lambda value: value % size))


def _scaling(space: Box) -> Step:
    low, width = pixel_range(space)
    return lambda observations, _: (observations.float() - low) / width


def _normalising(filters: list[dict[str, Any]]) -> Step:
    """Returns the step that applies each agent's own MeanStdFilter, which keeps the dtype."""
    stats = [RunningStat.from_state(state["running_stats"][0]) for state in filters]
    mean = torch.tensor(np.stack([stat.mean for stat in stats]), dtype=torch.float32)
    std = torch.tensor(np.stack([stat.std + SMALL_NUMBER for stat in stats]), dtype=torch.float32)
    settings, limit = filters[0], filters[0]["clip_by_value"]

    def step(observations: TensorStructType, agent: torch.Tensor | None) -> torch.Tensor:
        row, values = 0 if agent is None else agent, observations.float()
        if settings["de_mean_to_zero"]:
            values = values - mean[row]
        if settings["de_std_to_one"]:
            values = values / std[row]
        return (values.clamp(-limit, limit) if limit else values).to(observations.dtype)

    return step


def action_step(runner: EnvRunner, *, decodes: bool) -> Callable[..., torch.Tensor]:
    """Returns what takes a part of an action, with the module's space and the environment's.

    A spec's environment decodes what RLlib gives it, and a source's does not.
    """
    connectors = ray_internals.connectors_to_env(runner)
    if decodes:
        return partial(_decoded, is_normalised=runner.config.normalize_actions)
    scaling = next((c for c in connectors if isinstance(c, NormalizeAndClipActions)), None)
    return partial(_as_rllib_gives, scaling=scaling)


def _as_rllib_gives(
    action: torch.Tensor, _: Space, space: Any, *, scaling: NormalizeAndClipActions | None
) -> torch.Tensor:
    action = action.reshape(-1, *space.shape)
    if scaling and isinstance(space, Box):
        low, high = (torch.tensor(bound).to(action.dtype) for bound in (space.low, space.high))
        if scaling.normalize_actions and space.is_bounded():
            is_float = np.dtype(space.dtype).kind == "f"
            scaled = low + (action + 1) * (high - low) / 2
            action = scaled.clamp(low, high) if is_float else low + action
        elif scaling.clip_actions and not scaling.normalize_actions:
            action = action.clamp(low, high)
    return action.to(getattr(torch, action_dtype(space).name))


def _decoded(
    action: torch.Tensor, module_space: Any, space: Any, *, is_normalised: bool
) -> torch.Tensor:
    """Returns a batch of one part of an action, from a module's space into the environment's."""
    if isinstance(space, Box):
        action = _in_box(action, module_space, space, is_normalised=is_normalised)
    elif np.any(start := getattr(space, "start", 0)):
        action = action + torch.tensor(np.reshape(start, module_space.shape).astype(np.int64))
    return action.reshape(-1, *space.shape).to(getattr(torch, action_dtype(space).name))


def action_dtype(space: Space) -> np.dtype[Any]:
    """Returns the space's dtype, but float32 for a float64 Box whose bounds that can hold."""
    if not (isinstance(space, Box) and space.dtype == np.float64):
        return np.dtype(space.dtype)
    with np.errstate(over="ignore"):
        fits = all((bound.astype(np.float32) == bound).all() for bound in (space.low, space.high))
    return np.dtype(np.float32 if fits else np.float64)


def _in_box(
    action: torch.Tensor, module_space: Box, space: Box, *, is_normalised: bool
) -> torch.Tensor:
    """Scales, rounds and clips a batch of actions into the Box, as RLlib and `decode` do."""
    is_float = space.dtype is not None and space.dtype.kind == "f"
    dtype = torch.float32 if is_float and action_dtype(space) != np.float64 else torch.float64
    action = action.reshape(-1, module_space.low.size).to(dtype)

    def row(bound: np.ndarray) -> torch.Tensor:
        return torch.tensor(bound.astype(np.float64).ravel(), dtype=dtype)

    if is_normalised and module_space.is_bounded():
        action = (
            row(module_space.low) + (action + 1) * row(module_space.high - module_space.low) / 2
        )
    low, high = (row(bound) for bound in float_bounds(space))
    return torch.minimum(torch.maximum(action if is_float else action.round(), low), high)
