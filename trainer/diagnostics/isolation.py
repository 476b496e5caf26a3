"""Lets the measuring run a user's network, and leave no trace in it.

A pass of the user's own may count its calls, keep running statistics or draw random numbers.
"""

import copy
import random
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import nn

_MOST_COPIED = 2**20
"""A larger array that is not one of torch's buffers is taken for a constant table."""
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
_PLAIN = (Number, np.ndarray, torch.Tensor, tuple, str, type(None))
_OF_TORCH = frozenset(vars(nn.Module()))


@contextmanager
def undisturbed(network: nn.Module) -> Iterator[None]:
    """Runs passes in evaluation mode, on copies of the network's attributes and buffers."""
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        for layer in network.modules():
            stack.enter_context(_with_copies(layer))
            vars(layer)["training"] = False
        vars(network)["train"] = lambda mode=True: network  # `forward_train` would switch back.
        yield


@contextmanager
def rewound_generators(device: torch.device) -> Iterator[None]:
    """Puts the process's random generators back afterwards. No other thread may be using them."""
    pythons_state, numpys_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(pythons_state)
        np.random.set_state(numpys_state)


@contextmanager
def _with_copies(holder: object) -> Iterator[None]:
    attributes = vars(holder)
    originals = dict(attributes)
    try:
        with ExitStack() as stack:
            for name, value in originals.items():
                if name == "_buffers":
                    attributes[name] = {n: b if b is None else b.clone() for n, b in value.items()}
                elif name in _OF_TORCH:
                    continue
                elif (copied := _copy_of(value)) is not value:
                    attributes[name] = copied
                elif _holds_only_numbers(value):
                    stack.enter_context(_with_copies(value))
            yield
    finally:
        attributes.update(originals)
        for name in attributes.keys() - originals.keys():
            del attributes[name]


def _copy_of(value: Any) -> Any:
    """Returns a copy of what a pass could change in place, and anything else as it is."""
    if isinstance(value, torch.Tensor) and value.numel() <= _MOST_COPIED:
        return value.clone()
    if isinstance(value, np.ndarray) and value.size <= _MOST_COPIED:
        return value.copy()
    if type(value) in _GENERATORS:
        return copy.deepcopy(value)
    return value.copy() if type(value) in (list, dict, set, deque) else value


def _holds_only_numbers(value: object) -> bool:
    """Returns whether it is an object such as a running mean, and not one with files or threads."""
    attributes = getattr(value, "__dict__", None)
    if not (attributes and isinstance(attributes, dict)):
        return False
    return all(isinstance(attribute, _PLAIN) for attribute in attributes.values())
