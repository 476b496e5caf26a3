"""Lets a job with no GPU load a checkpoint that was saved on one."""

from functools import cache
from typing import Any

import torch


@cache  # torch takes each priority once.
def load_tensors_onto_the_cpu() -> None:
    """Makes torch unpickle a GPU's tensors onto the CPU, if this process sees no GPU.

    RLlib saves weights as arrays, but the state of a user's callback, connector or module may hold
    tensors, and RLlib's unpickling takes no `map_location`.
    """
    if not torch.cuda.is_available():
        torch.serialization.register_package(1, lambda storage: None, _as_it_is)


def _as_it_is(storage: Any, location: str) -> Any:
    """torch has read the storage into the CPU's memory, and would now move it to `location`."""
    return storage if location.startswith("cuda") else None
