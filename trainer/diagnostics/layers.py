"""Looks inside a network's forward pass, for its first input and its idle units."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

DORMANT = 0.025
"""A unit is dormant if its mean activation is at most this share of its layer's, as in ReDo."""
SATURATED = 0.99
SATURATED_ROWS = 0.9
"""A tanh is saturated if its output's magnitude is above `SATURATED` in this share of the rows."""
FEWEST_UNITS = 16
"""A narrower layer is taken for an output."""

_OF_CRITIC = re.compile("critic|value|vf|qf")
"""A critic's tanh units saturate in sound runs too, on their way to large values."""
_RECTIFIERS = {"relu", "relu_", "leaky_relu", "leaky_relu_", "silu", "gelu", "mish"}
_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.RNNBase, nn.RNNCellBase)
_WITH_CHANNELS_FIRST = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.GroupNorm, nn.BatchNorm2d)


class Activations(TorchFunctionMode):
    """Sees each activation that follows a trained layer, be it a module or a function."""

    def __init__(self) -> None:
        super().__init__()
        self.first_input: torch.Tensor | None = None
        self._latest: tuple[nn.Module, torch.Tensor] | None = None
        self._of_critic: set[nn.Module] = set()
        self._seen: dict[nn.Module, tuple[str, torch.Tensor]] = {}

    @contextmanager
    def of(self, network: nn.Module) -> Iterator[None]:
        with ExitStack() as stack:
            for name, layer in network.named_modules():
                if _OF_CRITIC.search(name):
                    self._of_critic.add(layer)
                if any(p.requires_grad for p in layer.parameters(recurse=False)):
                    stack.enter_context(layer.register_forward_hook(self._after_layer))
            with self:
                yield

    def _after_layer(self, layer: nn.Module, inputs: Sequence[Any], output: Any) -> None:
        is_first = self.first_input is None and isinstance(layer, _WEIGHTED)
        if is_first and inputs and torch.is_tensor(inputs[0]):
            self.first_input = inputs[0]
        self._latest = (layer, output)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if (name in _RECTIFIERS or name == "tanh") and self._latest and args:
            layer, output = self._latest
            if args[0] is output:
                self._seen.setdefault(layer, (name, result))
        return result

    def dormant_share(self) -> float | None:
        """Returns the largest share of any layer, or None if no activation was seen."""
        shares = []
        for layer, (name, output) in self._seen.items():
            by_unit = output.movedim(1, -1) if isinstance(layer, _WITH_CHANNELS_FIRST) else output
            sizes = by_unit.reshape(-1, by_unit.shape[-1]).abs()
            if sizes.shape[-1] < FEWEST_UNITS or (name == "tanh" and layer in self._of_critic):
                continue
            if name == "tanh":
                is_idle = (sizes > SATURATED).float().mean(0) >= SATURATED_ROWS
            else:
                means = sizes.mean(0)
                is_idle = means <= DORMANT * means.mean()
            shares.append(is_idle.float().mean().item())
        return max(shares, default=None)
