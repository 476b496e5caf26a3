"""What DQN's update and SAC's share: each module's gradients are computed by themselves."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from ray.rllib.algorithms.dqn import dqn_learner as names
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.core.rl_module.apis import SelfSupervisedLossAPI
from ray.rllib.utils.metrics import TD_ERROR_KEY

from trainer.fast.parts import StepAside, reason_of, require_inherited

Batch = dict[str, Any]


def install(
    learner: Learner,
    check: Callable[[Learner, str], None],
    backward: Callable[[Learner, str, Batch], torch.Tensor],
) -> None:
    """`check` steps aside for a module that `backward` cannot train. That returns its loss."""
    require_inherited(learner, TorchLearner, "_uncompiled_update", "compute_losses")
    require_inherited(learner.module, MultiRLModule, "forward_train", "_forward_train")
    if learner.config.num_learners > 1 or learner._grad_scalers is not None:
        raise StepAside("The gradients are scaled, or shared among several learners.")
    by_rllib = learner._possibly_compiled_update
    reasons: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

    def reason_against(name: str) -> str:
        """Checks each module once, whenever it is added."""
        if (reason := reasons.get(module := learner.module[name])) is None:
            if module.is_stateful() or isinstance(module, SelfSupervisedLossAPI):
                reason = f"{name} is recurrent, or has a loss of its own."
            reason = reasons[module] = reason or reason_of(check, learner, name) or ""
        return reason

    if reason := next(filter(None, map(reason_against, learner.module.keys())), None):
        raise StepAside(reason)

    def update(batch: dict[str, Batch]) -> tuple[Any, ...]:
        for name, rows in batch.items():
            if reason_against(name) or Columns.LOSS_MASK in rows:
                return by_rllib(batch)
        learner._compute_off_policyness(batch)
        for optimizer in learner._optimizer_parameters:
            optimizer.zero_grad()
        losses = {name: backward(learner, name, rows) for name, rows in batch.items()}
        gradients = {reference: p.grad for reference, p in learner._params.items()}
        learner.apply_gradients(learner.postprocess_gradients(gradients))
        return {}, losses, {}

    learner._possibly_compiled_update = update


def targets_of(batch: Batch, next_values: torch.Tensor, gamma: float) -> torch.Tensor:
    discounts = gamma ** batch["n_step"] * batch[Columns.TERMINATEDS].logical_not()
    return torch.addcmul(batch[Columns.REWARDS], discounts, next_values)


def log(learner: Learner, module: str, q: torch.Tensor, errors: torch.Tensor, **more: Any) -> None:
    """Logs the TD errors and the Q values. NumPy reduces so few numbers faster than torch."""
    learner.metrics.log_value((module, TD_ERROR_KEY), errors, reduce="item_series")
    values = q.numpy(force=True)
    figures = {
        names.QF_MEAN_KEY: mean_of(values),
        names.QF_MAX_KEY: float(values.max()),
        names.QF_MIN_KEY: float(values.min()),
        names.TD_ERROR_MEAN_KEY: mean_of(errors.numpy(force=True)),
    }
    learner.metrics.log_dict(figures | more, key=module, window=1)


def mean_of(values: np.ndarray) -> float:
    return float(values.sum()) / values.size
