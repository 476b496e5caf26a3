"""Lets a watcher follow a Learner's updates, and opens RLlib's action distributions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from ray.rllib.core.distribution.torch import torch_distribution as distributions
from ray.rllib.core.learner.learner import Learner
from ray.rllib.policy.sample_batch import MultiAgentBatch

Batches = Mapping[str, Mapping[str, Any]]
"""The columns of a batch, by module."""


class Watcher(Protocol):
    """Its methods are called in this order, in the thread that learns."""

    def on_batch(self, batches: Batches) -> None:
        """Is given an update's whole batch, unless that arrives a minibatch at a time."""

    def on_begin(self) -> None: ...

    def on_minibatch(self, batches: Batches) -> None: ...

    def on_gradients(self, gradients: Mapping[torch.Tensor, torch.Tensor | None]) -> None:
        """Is given each minibatch's gradients by parameter, before they are clipped."""

    def on_end(self) -> None: ...

    def on_error(self, error: Exception) -> None:
        """Is given what one of the other methods has raised. The update goes on."""


def is_compiled(learner: Learner) -> bool:
    return bool(learner._torch_compile_complete_update or learner._torch_compile_forward_train)


def scales_gradients(learner: Learner) -> bool:
    return learner._grad_scalers is not None


def version_of_weights(learner: Learner) -> int:
    """Returns the count of updates, which each sampled step carries too."""
    return learner._weights_seq_no


def watch(learner: Learner, watcher: Watcher) -> None:
    """Makes the learner tell the watcher of each step of an update, before it takes that step.

    A subclass, such as RLlib's meta learner, may give these methods further arguments.
    """

    def on_slicing(batch: MultiAgentBatch, *_: object, value: bool, **__: object) -> None:
        if value:  # RLlib switches this on for the whole batch, and off for each minibatch.
            watcher.on_batch(batch.policy_batches)

    listeners: dict[str, Callable[..., None]] = {
        "_set_slicing_by_batch_id": on_slicing,
        "before_gradient_based_update": lambda *_, **__: watcher.on_begin(),
        "_update": lambda batch, *_, **__: watcher.on_minibatch(batch),
        "postprocess_gradients": lambda gradients_dict, *_, **__: watcher.on_gradients(
            gradients_dict
        ),
        "after_gradient_based_update": lambda *_, **__: watcher.on_end(),
    }
    for name, listener in listeners.items():
        setattr(learner, name, partial(_tell_and_call, watcher, listener, getattr(learner, name)))


def _tell_and_call(
    watcher: Watcher,
    listener: Callable[..., None],
    method: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    try:
        listener(*args, **kwargs)
    except Exception as error:  # A Learner of the user's own may pass anything.
        watcher.on_error(error)
    return method(*args, **kwargs)


class Part(NamedTuple):
    """The distribution of one choice, or of one vector of continuous actions."""

    distribution: torch.distributions.Distribution
    is_squashed: bool = False


def parts_of(distribution: Any) -> list[Part] | None:
    """Returns the independent parts of a distribution, or None if one is not of RLlib's kinds."""
    if isinstance(distribution, distributions.TorchMultiDistribution):
        children = [parts_of(child) for child in distribution._flat_child_distributions]
        return None if None in children else [part for parts in children for part in parts or ()]
    if isinstance(distribution, distributions.TorchMultiCategorical):
        return [Part(choice._dist) for choice in distribution._cats]
    if isinstance(distribution, distributions.TorchSquashedGaussian):
        return [Part(distribution._dist, is_squashed=True)]
    if isinstance(distribution, distributions.TorchCategorical | distributions.TorchDiagGaussian):
        return [Part(distribution._dist)]
    return None
