"""The learner's side of an off-policy iteration: one update on one batch, and its TD errors."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms import Algorithm
from ray.rllib.core import ALL_MODULES
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.policy.sample_batch import MultiAgentBatch
from ray.rllib.utils.metrics import LEARNER_RESULTS, TD_ERROR_KEY
from ray.rllib.utils.numpy import convert_to_numpy

from trainer.fast import columns
from trainer.fast.learning.metrics import ValuesByUpdate
from trainer.fast.parts import is_inherited

Errors = dict[str, np.ndarray | None]
"""The modules whose weights RLlib would sync, each with its TD errors if its loss logs them."""
_BYPASSED = ("update", "_should_skip_update", "_log_metrics")


def of(algorithm: Algorithm) -> "AnyLearner":
    learner = algorithm.learner_group._learner
    is_plain = (
        all(is_inherited(learner, Learner, method) for method in _BYPASSED)
        and type(learner)._create_iterator_if_necessary is Learner._create_iterator_if_necessary
        and is_inherited(algorithm.learner_group, LearnerGroup, "update")
        and not callable(learner.config.policies_to_train)
    )
    return (LocalLearner if is_plain else AnyLearner)(algorithm)


class AnyLearner:
    """A remote learner, or one with an `update` of its own, through RLlib's own calls."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm = algorithm

    def may_train(self, module: str) -> bool:
        """The buffer may still hold the steps of a module that has been removed."""
        return module in self._algorithm.config.policies

    def prepared(self, batch: dict[str, Any]) -> dict[str, Any]:
        return batch

    def update(self, batch: MultiAgentBatch, timesteps: dict[str, Any]) -> Errors:
        (results,) = self._algorithm.learner_group.update(batch=batch, timesteps=timesteps)
        errors: Errors = {}
        for module in results.keys() - {ALL_MODULES}:
            logged = results[module].pop(TD_ERROR_KEY, None)
            errors[module] = _joined(logged.peek() if logged else [])
        self._algorithm.metrics.aggregate([results], key=LEARNER_RESULTS)
        return errors

    def report(self) -> None:
        """Does nothing, since each update has come with its metrics."""


class LocalLearner(AnyLearner):
    """The main process's own learner, whose metrics can wait until the iteration ends."""

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__(algorithm)
        self._learner = algorithm.learner_group._learner
        self._values = ValuesByUpdate(self._learner.metrics)
        self._has_updated = False

    def may_train(self, module: str) -> bool:
        return module in self._learner.module and self._learner.should_module_be_updated(module)

    def prepared(self, batch: dict[str, Any]) -> dict[str, Any]:
        device = self._learner.device
        return {
            name: columns.nested_like(
                column, [columns.to_tensor(leaf, device) for leaf in columns.leaves_of(column)]
            )
            for name, column in batch.items()
        }

    def update(self, batch: MultiAgentBatch, timesteps: dict[str, Any]) -> Errors:
        """Takes the steps of `Learner.update` for a batch that is one minibatch."""
        learner, self._has_updated = self._learner, True
        learner._weights_seq_no += 1
        learner.before_gradient_based_update(timesteps=timesteps)
        _, losses, _ = learner._update(batch.policy_batches)
        learner._log_steps_trained_metrics(batch)
        for module, loss in losses.items():
            learner.metrics.log_value((module, learner.TOTAL_LOSS_KEY), loss, window=1)
        learner.after_gradient_based_update(timesteps=timesteps)
        self._values.end_update()
        # A module with no batch may have changed too, through shared weights or by a callback.
        errors: Errors = dict.fromkeys(learner.metrics.stats.keys() & learner.module.keys())
        for module in batch.policy_batches:
            items = getattr(learner.metrics.stats[module].get(TD_ERROR_KEY), "items", [])
            errors[module] = _joined(items)
            items.clear()
        return errors

    def report(self) -> None:
        if self._has_updated:
            results = self._values.reduce()
            for metrics in results.values():
                if isinstance(metrics, dict):
                    metrics.pop(TD_ERROR_KEY, None)
            self._algorithm.metrics.aggregate([results], key=LEARNER_RESULTS)


def _joined(items: list[Any]) -> np.ndarray | None:
    if len(items) == 1 and isinstance(items[0], torch.Tensor):
        return items[0].numpy(force=True).ravel()
    return np.concatenate([np.ravel(convert_to_numpy(i)) for i in items]) if items else None
