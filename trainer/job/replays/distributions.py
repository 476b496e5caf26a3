"""The distributions that an agent drew its actions from, in its environment's terms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from trainer import ray_internals
from trainer.envs.action_connectors import action_distribution_class
from trainer.envs.interfaces import Space
from trainer.job.replays.critics import latent_states

_QUANTILES = 2000


@dataclass(frozen=True)
class DiscretePart:
    """A discrete part of an action. Each array has a row for each turn."""

    name: str
    first: int
    """The environment's number for the first column."""
    taken: np.ndarray
    """The column that was taken."""
    probabilities: np.ndarray


@dataclass(frozen=True)
class ContinuousPart:
    """A continuous part of an action, in the environment's units and before any clipping."""

    name: str
    taken: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    """The standard deviation."""
    low: float
    high: float


@torch.no_grad()
def parts_of(
    module: RLModule, own: SingleAgentEpisode, space: Space, *, explore: bool, is_scaled: bool
) -> list[DiscretePart | ContinuousPart] | None:
    """Returns the parts of an agent's actions, or None if its module gave no distribution.

    `space` is the environment's. With `is_scaled`, RLlib stretches [-1, 1] to a Box's bounds.
    Raises TypeError for a distribution that cannot be read.
    """
    if hasattr(module, "dreamer_model"):
        states = latent_states(own)
        _, inputs = module.actor(h=states["h"], z=states["z"], return_distr_params=True)
        distributions = [module.actor.get_action_dist_object(inputs)]
    elif Columns.ACTION_DIST_INPUTS in own.extra_model_outputs:
        inputs = torch.as_tensor(
            np.asarray(own.get_extra_model_outputs(Columns.ACTION_DIST_INPUTS))
        )
        whole = action_distribution_class(module, explore=explore).from_logits(inputs)
        distributions = ray_internals.leaves_of_distribution(whole)
    else:
        return None
    actions = own.get_actions()
    if not own.is_numpy:
        actions = tree.map_structure(lambda *turns: np.stack(turns), *actions)
    leaves = zip(
        tree.flatten_with_path(get_base_struct_from_space(space)),
        tree.flatten(get_base_struct_from_space(module.action_space)),
        tree.flatten(actions),
        strict=True,
    )
    parts: list[DiscretePart | ContinuousPart] = []
    remaining = iter(distributions)
    for (path, in_env), in_module, taken in leaves:
        name, taken = ".".join(map(str, path)), np.reshape(taken, (len(own), -1))
        if isinstance(in_module, Discrete | MultiDiscrete | MultiBinary):
            parts += _discrete_parts(name, in_env, taken, remaining)
        else:
            parts += _continuous_parts(name, in_module, taken, next(remaining), is_scaled=is_scaled)
    return parts


def _names(name: str, count: int) -> list[str]:
    return [f"{name}[{index}]" for index in range(count)] if count > 1 else [name]


def _discrete_parts(
    name: str, space: Space, taken: np.ndarray, distributions: Iterator[Any]
) -> Iterator[DiscretePart]:
    firsts = np.broadcast_to(np.ravel(getattr(space, "start", 0)), taken.shape[1])
    for index, part in enumerate(_names(name, taken.shape[1])):
        found = ray_internals.torch_distribution(distribution := next(distributions))
        if not isinstance(
            found, torch.distributions.Categorical | torch.distributions.OneHotCategorical
        ):
            raise TypeError(type(distribution).__name__)
        probabilities = found.probs.double().numpy().reshape(len(taken), -1)
        yield DiscretePart(part, int(firsts[index]), taken[:, index].astype(int), probabilities)


def _continuous_parts(
    name: str, box: Box, taken: np.ndarray, distribution: Any, *, is_scaled: bool
) -> Iterator[ContinuousPart]:
    mean, spread = (
        np.reshape(moment.double().numpy(), taken.shape) for moment in _moments(distribution)
    )
    low, high = (np.ravel(bound).astype(float) for bound in (box.low, box.high))
    if is_scaled and box.is_bounded() and np.dtype(box.dtype).kind == "f":
        half = (high - low) / 2
        mean, taken, spread = low + (mean + 1) * half, low + (taken + 1) * half, spread * half
    for index, part in enumerate(_names(name, taken.shape[1])):
        bounds = low[index], high[index]
        yield ContinuousPart(
            part, np.clip(taken[:, index], *bounds), mean[:, index], spread[:, index], *bounds
        )


def _moments(distribution: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the mean and the standard deviation of the actions that would be drawn."""
    found = ray_internals.torch_distribution(distribution)
    try:
        mean, spread = found.mean, found.stddev
    except (AttributeError, NotImplementedError):
        raise TypeError(type(distribution).__name__) from None
    if not isinstance(distribution, TorchSquashedGaussian):
        return mean, spread
    # A squashed Gaussian's moments have no closed form, so they are taken over even quantiles.
    normal = torch.special.ndtri((torch.arange(_QUANTILES, dtype=torch.float64) + 0.5) / _QUANTILES)
    turns = [
        torch.std_mean(torch.tanh(at[..., None] + by[..., None] * normal), -1, correction=0)
        for at, by in zip(mean, spread, strict=True)
    ]
    spread, mean = (torch.stack(moment) for moment in zip(*turns, strict=True))
    low, high = torch.as_tensor(distribution.low), torch.as_tensor(distribution.high)
    return low + (mean + 1) * (high - low) / 2, spread * (high - low) / 2
