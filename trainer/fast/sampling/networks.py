"""Runs RLlib's own small fully connected networks in NumPy, on views of their torch weights.

For a few rows, a torch operation costs several times more to call than to compute.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from ray.rllib.core.models.torch.encoder import TorchMLPEncoder
from ray.rllib.core.models.torch.heads import TorchFreeLogStdMLPHead, TorchMLPHead
from torch import nn

Layer = Callable[[np.ndarray], np.ndarray]

_MAX_PRODUCTS = 2**18
"""For a larger matrix product, NumPy's BLAS may start threads that the runner has no CPUs for."""
_ZERO = np.zeros((), np.float32)
_ACTIVATIONS: dict[type, Layer] = {nn.Tanh: np.tanh, nn.ReLU: partial(np.maximum, _ZERO)}


def network_of(encoder: Any, heads: list[Any], owners: list[nn.Module]) -> "Network | None":
    """Returns None unless all layers are known and unhooked. `owners` hold the other parts."""
    if type(encoder) is not TorchMLPEncoder:
        return None
    if not all(type(head) in (TorchMLPHead, TorchFreeLogStdMLPHead) for head in heads):
        return None
    models = [encoder, *heads]
    for layer in (layer for model in models for layer in model.net.mlp):
        if not (
            type(layer) in _ACTIVATIONS or (type(layer) is nn.Linear and layer.bias is not None)
        ):
            return None
    parts = [*owners, *(part for model in models for part in model.modules())]
    for part in parts:
        if (
            part._forward_hooks
            or part._forward_pre_hooks
            or {"forward", "_forward"} & {*vars(part)}
        ):
            return None
    return Network(models, parts)


class Network:
    """An encoder and its heads. It gives up once one of their `parts` is replaced or hooked."""

    def __init__(self, models: list[nn.Module], parts: list[nn.Module]) -> None:
        self._models = models
        self._wiring = [
            table
            for part in parts
            for table in (part._modules, part._forward_hooks, part._forward_pre_hooks)
        ]
        self._first_wiring = [dict(table) for table in self._wiring]
        self._parameters = [part._parameters for part in parts if part._parameters]
        self._addresses: list[int] | None = None
        self._layers: list[list[Layer]] = []
        self._max_rows = 0

    def __call__(self, observations: Any) -> list[np.ndarray] | None:
        """Returns each head's output, or None where torch must do the work."""
        if self._wiring != self._first_wiring:
            return None
        addresses = [tensor.data_ptr() for table in self._parameters for tensor in table.values()]
        if addresses != self._addresses:
            self._addresses = addresses
            self._view_weights()
        if not self._max_rows or type(observations) is not torch.Tensor:
            return None
        encoded = observations.numpy()
        if encoded.ndim != 2 or encoded.dtype != np.float32 or len(encoded) > self._max_rows:
            return None
        encoder, *heads = self._layers
        for layer in encoder:
            encoded = layer(encoded)
        outputs = []
        for head in heads:
            output = encoded
            for layer in head:
                output = layer(output)
            outputs.append(output)
        return outputs

    def _view_weights(self) -> None:
        """Makes the layers anew. A view follows each update that is made in place."""
        tensors = [tensor for table in self._parameters for tensor in table.values()]
        self._max_rows = 0
        if all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors):
            self._max_rows = _MAX_PRODUCTS // max(tensor.numel() for tensor in tensors)
            self._layers = [_layers_of(model) for model in self._models]


def _layers_of(model: Any) -> list[Layer]:
    layers = [
        partial(_linear, layer.weight.detach().numpy().T, layer.bias.detach().numpy())
        if type(layer) is nn.Linear
        else _ACTIVATIONS[type(layer)]
        for layer in model.net.mlp
    ]
    if type(model) is TorchFreeLogStdMLPHead:
        layers.append(partial(_with_log_std, model.log_std.detach().numpy()))
    if getattr(model, "clip_log_std", False):
        layers.append(partial(_clip_log_std, model.log_std_clip_param_const.numpy()))
    return layers


def _linear(weights: np.ndarray, bias: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    outputs: np.ndarray = inputs.dot(weights)
    outputs += bias
    return outputs


def _with_log_std(log_std: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.concatenate([means, log_std[None].repeat(len(means), 0)], 1)


def _clip_log_std(limit: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    log_std = outputs[:, outputs.shape[1] // 2 :]
    np.minimum(np.maximum(log_std, -limit), limit, out=log_std)
    return outputs
