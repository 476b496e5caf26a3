"""Draws actions from RLlib's usual distributions in NumPy, with the random numbers of torch's."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDiagGaussian,
    TorchSquashedGaussian,
)
from ray.rllib.utils.numpy import MAX_LOG_NN_OUTPUT, MIN_LOG_NN_OUTPUT, SMALL_NUMBER

Drawn = tuple[np.ndarray, np.ndarray]
"""Actions, and their log-probabilities."""

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@lru_cache(maxsize=256)
def _scratch(shape: tuple[int, ...], thread: int) -> tuple[torch.Tensor, np.ndarray]:
    with torch.inference_mode(False):  # A tensor made in that mode cannot be filled outside it.
        tensor = torch.empty(shape, dtype=torch.float32, device="cpu")
    return tensor, tensor.numpy()


def noise(fill: Callable[[torch.Tensor], object], shape: tuple[int, ...]) -> np.ndarray:
    """Returns numbers from one of torch's in-place draws. The next call overwrites them."""
    tensor, view = _scratch(shape, threading.get_ident())
    fill(tensor)
    return view


def weighted_choices(weights: np.ndarray) -> np.ndarray:
    """Returns an index for each row, as `torch.multinomial` draws one."""
    choices: np.ndarray = (weights / noise(torch.Tensor.exponential_, weights.shape)).argmax(1)
    return choices


def _categorical(logits: np.ndarray) -> Drawn:
    logits = logits - np.maximum.reduce(logits, 1, keepdims=True)
    weights = np.exp(logits)
    actions = weighted_choices(weights)
    return actions, logits[np.arange(len(logits)), actions] - np.log(np.add.reduce(weights, 1))


def _gaussian(logits: np.ndarray) -> Drawn:
    size = logits.shape[1] // 2
    means, log_std = logits[:, :size], logits[:, size:]
    std = np.exp(log_std)
    actions = noise(torch.Tensor.normal_, means.shape) * std + means
    return actions, np.add.reduce(_log_density((actions - means) / std, log_std), 1)


def _squashed_gaussian(logits: np.ndarray) -> Drawn:
    size = logits.shape[1] // 2
    means, log_std = (
        logits[:, :size],
        clipped(logits[:, size:], MIN_LOG_NN_OUTPUT, MAX_LOG_NN_OUTPUT),
    )
    std = np.exp(log_std)
    actions = np.tanh(noise(torch.Tensor.normal_, means.shape) * std + means)
    # RLlib gives the density of the stored action, which has lost what lay far out.
    raw = np.arctanh(clipped(actions, SMALL_NUMBER - 1, 1 - SMALL_NUMBER))
    stretch = 2 * np.log(np.cosh(raw))
    return actions, np.add.reduce(_log_density((raw - means) / std, log_std) + stretch, 1)


def _log_density(deviations: np.ndarray, log_std: np.ndarray) -> np.ndarray:
    return -0.5 * deviations * deviations - log_std - _LOG_ROOT_TWO_PI


def clipped(values: np.ndarray, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
    """Returns what `np.clip` does, which takes several times as long on a small array."""
    within: np.ndarray = np.minimum(np.maximum(values, low), high)
    return within


_DRAWS: dict[type, Callable[[np.ndarray], Drawn]] = {
    TorchCategorical: _categorical,
    TorchDiagGaussian: _gaussian,
    TorchSquashedGaussian: _squashed_gaussian,
}


def draw(distribution_class: type, output: dict[str, Any]) -> bool:
    """Adds actions to a module's output. Returns False where RLlib must draw them, or must fail."""
    logits = output[Columns.ACTION_DIST_INPUTS]
    if distribution_class not in _DRAWS or type(logits) is not torch.Tensor or not logits.is_cpu:
        return False
    if logits.dtype != torch.float32 or logits.ndim != 2:
        return False
    values = logits.numpy(force=logits.requires_grad)
    # A categorical's masked logits are huge, and a Gaussian's would overflow.
    limit = math.inf if distribution_class is TorchCategorical else 80
    if not np.maximum.reduce(np.abs(values), None) < limit:
        return False
    actions, log_probabilities = _DRAWS[distribution_class](values)
    output[Columns.ACTION_DIST_INPUTS], output[Columns.ACTIONS] = values, actions
    output.setdefault(Columns.ACTION_LOGP, log_probabilities)
    return True
