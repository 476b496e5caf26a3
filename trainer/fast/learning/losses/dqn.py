"""DQN's loss. The choice of the next action is kept out of the backward pass."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn import dqn_learner as names
from ray.rllib.algorithms.dqn.dqn_catalog import DQNCatalog
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from torch.nn import functional

from trainer.fast.learning.losses import off_policy
from trainer.fast.learning.losses.off_policy import Batch
from trainer.fast.parts import StepAside, require_inherited

_LARGE_BATCH = 10_000
"""From so many numbers in a batch's observations, two passes are faster than a joint one."""


def check(learner: Learner, module: str) -> None:
    require_inherited(learner, DQNTorchLearner, "compute_loss_for_module", "compute_gradients")
    if learner.config.get_config_for_module(module).num_atoms > 1:
        raise StepAside("The Q values are distributions.")


def backward(learner: Learner, module: str, batch: Batch) -> torch.Tensor:
    config = learner.config.get_config_for_module(module)
    outputs = _forward(learner.module[module], batch)
    actions = batch[Columns.ACTIONS].long().unsqueeze(-1)
    # As in RLlib, an action that a module has masked with minus infinity counts as 0.
    q = outputs[names.QF_PREDS].gather(-1, actions).nan_to_num(neginf=0.0).squeeze(-1)
    with torch.no_grad():
        next_q = outputs[names.QF_TARGET_NEXT_PREDS]
        if config.double_q:
            best = outputs[names.QF_NEXT_PREDS].argmax(-1, keepdim=True)
            next_values = next_q.gather(-1, best).squeeze(-1)
        else:
            next_values = next_q.amax(-1)
        targets = off_policy.targets_of(batch, next_values.nan_to_num(neginf=0.0), config.gamma)
        errors = (q - targets).abs_()
    error_loss = (
        functional.huber_loss if config.td_error_loss_fn == "huber" else functional.mse_loss
    )
    loss = (batch["weights"] * error_loss(q, targets, reduction="none")).mean()
    if loss.requires_grad:
        loss.backward()
    off_policy.log(learner, module, q, errors, **{names.QF_LOSS_KEY: loss})
    return loss


def _forward(module: Any, batch: Batch) -> dict[str, Any]:
    observations = batch[Columns.OBS]
    is_large = isinstance(observations, torch.Tensor) and observations.numel() >= _LARGE_BATCH
    if not (is_large and _is_double_with_stock_layers(module)):
        return module.forward_train(batch)
    module.train()
    following = {Columns.OBS: batch[Columns.NEXT_OBS]}
    with torch.no_grad():
        outputs = {
            names.QF_NEXT_PREDS: module.compute_q_values(following)[names.QF_PREDS],
            names.QF_TARGET_NEXT_PREDS: module.forward_target(following)[names.QF_PREDS],
        }
    return outputs | module.compute_q_values({Columns.OBS: observations})


def _is_double_with_stock_layers(module: Any) -> bool:
    """A catalog of the user's own may bring layers that mix the rows, such as a batch norm."""
    is_stock = type(module) is DefaultDQNTorchRLModule and type(module.catalog) is DQNCatalog
    return is_stock and module.uses_double_q
