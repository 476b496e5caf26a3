"""Draws actions from RLlib's usual distributions in NumPy, with the random numbers of torch's."""

import math
from collections.abc import Callable

import numpy as np
import torch
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDiagGaussian,
    TorchSquashedGaussian,
)
from ray.rllib.utils.numpy import MAX_LOG_NN_OUTPUT, MIN_LOG_NN_OUTPUT, SMALL_NUMBER

Drawn = tuple[np.ndarray, np.ndarray]
"""Actions, and their log-probabilities."""

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def weighted_choices(weights: np.ndarray) -> np.ndarray:
    """Returns an index for each row, as `torch.multinomial` draws one."""
    choices: np.ndarray = (weights / torch.empty(weights.shape).exponential_().numpy()).argmax(1)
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
    actions = torch.randn(means.shape).numpy() * std + means
    return actions, np.add.reduce(_log_density((actions - means) / std, log_std), 1)


def _squashed_gaussian(logits: np.ndarray) -> Drawn:
    size = logits.shape[1] // 2
    means, log_std = (
        logits[:, :size],
        clipped(logits[:, size:], MIN_LOG_NN_OUTPUT, MAX_LOG_NN_OUTPUT),
    )
    std = np.exp(log_std)
    actions = np.tanh(torch.randn(means.shape).numpy() * std + means)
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


def draw(distribution_class: type, logits: torch.Tensor) -> Drawn | None:
    """Returns None, having drawn nothing, where RLlib must draw or must raise its error."""
    if distribution_class not in _DRAWS or type(logits) is not torch.Tensor or not logits.is_cpu:
        return None
    if logits.dtype != torch.float32 or logits.ndim != 2:
        return None
    values = logits.numpy(force=True)
    # A categorical's masked logits are huge, and a Gaussian's would overflow.
    limit = math.inf if distribution_class is TorchCategorical else 80
    if not np.maximum.reduce(np.abs(values), None) < limit:
        return None
    return _DRAWS[distribution_class](values)
