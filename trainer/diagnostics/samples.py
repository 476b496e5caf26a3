"""Takes a sample of a module's batch, and gives the statistics that need no network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns

Rows = dict[str, Any]
"""A batch's columns. For a recurrent module, a row is a padded sequence of steps."""

MOST_STEPS = 512
FEWEST_STEPS = 64
MOST_NUMBERS = 2**21
"""A sample of large observations has fewer steps, so that they hold about this many numbers."""
_MOST_FEATURES = 1024
"""More are taken for pixels, whose spreads differ by nature."""


def length_of(batch: Mapping[str, Any]) -> int:
    return len(batch[Columns.REWARDS])


def wanted_rows(batch: Mapping[str, Any]) -> int:
    steps_in_row = batch[Columns.REWARDS][0].numel()
    numbers = sum(leaf[0].numel() for leaf in _observations(batch)) // steps_in_row
    steps = min(MOST_STEPS, max(FEWEST_STEPS, MOST_NUMBERS // max(numbers, 1)))
    return max(steps // steps_in_row, 1)


def joined(batches: Sequence[Mapping[str, Any]]) -> Rows:
    def join(*leaves: Any) -> Any:
        return torch.cat(leaves) if torch.is_tensor(leaves[0]) else np.concatenate(leaves)

    return {
        name: tree.map_structure(join, *(batch[name] for batch in batches))
        for name in batches[0]
        if name != Columns.INFOS
    }


def sample_of(batch: Mapping[str, Any], *, in_order: bool) -> Rows:
    """Returns a copy of the first rows, or of rows from all over the batch."""
    length = length_of(batch)
    count = min(wanted_rows(batch), length)
    # Evenly spaced rows could all fall on the same step of fragments of one length.
    rows = np.arange(count) if in_order else np.random.default_rng(0).permutation(length)[:count]
    indices = torch.from_numpy(rows).to(batch[Columns.REWARDS].device)

    def take(leaf: Any) -> Any:
        if torch.is_tensor(leaf) and leaf.shape[:1] == (length,):
            return leaf.detach().index_select(0, indices.to(leaf.device))
        return leaf[rows] if isinstance(leaf, np.ndarray) and leaf.shape[:1] == (length,) else leaf

    return {
        name: [column[row] for row in rows]
        if name == Columns.INFOS
        else tree.map_structure(take, column)
        for name, column in batch.items()
    }


def real_steps(batch: Mapping[str, Any]) -> torch.Tensor:
    """Returns False for padding, and for the extra row from which a fragment bootstraps."""
    mask = batch.get(Columns.LOSS_MASK)
    return torch.ones_like(batch[Columns.REWARDS], dtype=torch.bool) if mask is None else mask > 0


def _observations(batch: Mapping[str, Any]) -> list[torch.Tensor]:
    return [leaf for leaf in tree.flatten(batch[Columns.OBS]) if torch.is_tensor(leaf)]


def of_observations(rows: Rows) -> dict[str, float]:
    is_real = real_steps(rows)
    steps = int(is_real.sum())
    features = torch.cat([leaf[is_real].reshape(steps, -1) for leaf in _observations(rows)], -1)
    figures = {"observation_max": features.float().abs().max().item()}
    if steps > 1 and features.shape[-1] <= _MOST_FEATURES:
        spreads = features.numpy(force=True).std(0, dtype=np.float64)
        if len(varying := spreads[spreads > 0]):
            figures["observation_spread"] = float(varying.max() / np.median(varying))
    return figures


def of_rewards(batch: Mapping[str, Any], gamma: float) -> dict[str, float]:
    """The sum that a replay buffer gives for n steps counts as n steps with equal rewards."""
    rewards = batch[Columns.REWARDS]
    if (steps := batch.get("n_step")) is not None and steps.shape == rewards.shape:
        rewards = rewards / (steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma))
    return range_of("reward", rewards[real_steps(batch)])


def range_of(name: str, values: torch.Tensor) -> dict[str, float]:
    low, high = values.aminmax()
    return {f"{name}_min": low.item(), f"{name}_max": high.item()}


def bootstrapped_returns(rows: Rows, values: torch.Tensor, gamma: float) -> torch.Tensor:
    """Returns each step's discounted rewards up to its fragment's end, and the value from there.

    The rows must be in order. Those that are no real step, and the last, get their own values.
    """
    columns = (rows[Columns.REWARDS], rows[Columns.TERMINATEDS], real_steps(rows), values)
    *steps, (_, _, _, following) = zip(*(c.flatten().tolist() for c in columns), strict=True)
    backwards = [following]
    for reward, is_terminated, is_real, value in reversed(steps):
        following = (reward + (0 if is_terminated else gamma * following)) if is_real else value
        backwards.append(following)
    return values.new_tensor(backwards[::-1]).reshape(values.shape)
