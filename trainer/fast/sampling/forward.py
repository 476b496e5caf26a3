"""A runner's forward passes, without switching the module between training and evaluation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn.default_dqn_rl_module import QF_PREDS
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.core.rl_module.torch import TorchRLModule

from trainer.fast.parts import is_inherited

Batch = dict[str, Any]
Forward = Callable[..., Batch]


def forward_pass(module: RLModule, method: str) -> Forward:
    """Returns what stands in for the module's `forward_exploration` or `forward_inference`."""
    if all(is_inherited(module, MultiRLModule, name) for name in (method, f"_{method}")):
        return partial(_of_each, {name: forward_pass(one, method) for name, one in module.items()})
    if not is_inherited(module, TorchRLModule, method):
        forward: Forward = getattr(module, method)
        return forward
    if method == "forward_exploration" and _is_plain_dqn(module):
        return partial(_in_eval_mode, module, partial(_epsilon_greedy, module))
    return partial(_in_eval_mode, module, getattr(module, f"_{method}"))


def _of_each(forwards: dict[str, Forward], batch: Batch, **kwargs: Any) -> Batch:
    return {
        name: forwards[name](part, **kwargs) for name, part in batch.items() if name in forwards
    }


def _in_eval_mode(module: TorchRLModule, forward: Forward, batch: Batch, **kwargs: Any) -> Batch:
    """Leaves the module in evaluation mode. RLlib's `forward_train` switches back by itself."""
    if module.training:
        module.eval()
    return forward(batch, **kwargs)


def _is_plain_dqn(module: RLModule) -> bool:
    return (
        is_inherited(module, DefaultDQNTorchRLModule, "_forward_exploration")
        and issubclass(module.get_exploration_action_dist_cls(), TorchCategorical)
        and module.get_exploration_action_dist_cls().to_deterministic
        is TorchCategorical.to_deterministic
        and not module.is_stateful()
        and all(parameter.is_cpu for parameter in module.parameters())
    )


def _epsilon_greedy(module: DefaultDQNTorchRLModule, batch: Batch, t: int) -> Batch:
    """Chooses DQN's actions from the same random numbers as its own module does.

    `torch.multinomial` draws an exponential number for each choice and takes the smallest. An
    action whose value is 0, NaN or minus infinity is never drawn, which is how DQN masks.
    """
    with torch.no_grad():
        q_values = module.compute_q_values(batch)[QF_PREDS]
    module.epsilon_schedule.update(t)
    epsilon = np.float32(float(module.epsilon_schedule.get_current_value()))
    waits = torch.empty(q_values.shape).exponential_()
    explores = torch.rand(len(q_values)).numpy() < epsilon
    values = q_values.numpy()
    actions = values.argmax(-1)
    if explores.any():
        is_legal = (values != 0) & (values > -np.inf)
        actions = np.where(explores, (is_legal / waits.numpy()).argmax(-1), actions)
    return {Columns.ACTIONS: torch.from_numpy(actions)}
