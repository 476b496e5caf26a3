"""Lets a job with no GPU load a checkpoint that was saved on one."""

from functools import cache

import torch


@cache  # torch takes each priority once.
def load_tensors_onto_the_cpu() -> None:
    """Makes torch unpickle a GPU's tensors onto the CPU, if this process sees no GPU.

    RLlib saves weights as arrays, but the state of a user's callback, connector or module may hold
    tensors, and RLlib's unpickling takes no `map_location`.
    """
    if not torch.cuda.is_available():
        torch.serialization.register_package(1, lambda storage: None, _keep_on_cpu)


def _keep_on_cpu(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    """Returns a GPU's storage where torch has read it, on the CPU. Others get None, to pass."""
    return storage if location.startswith("cuda") else None
