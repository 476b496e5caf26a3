"""A runner's forward passes, without switching the module between training and evaluation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn.default_dqn_rl_module import QF_PREDS
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.models.torch.encoder import TorchActorCriticEncoder
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.schedules.scheduler import Scheduler

from trainer.fast.parts import is_inherited
from trainer.fast.sampling.drawing import noise, weighted_choices
from trainer.fast.sampling.networks import Network, network_of

Batch = dict[str, Any]
Forward = Callable[..., Batch]


def forward_pass(module: RLModule, method: str) -> Forward:
    """Returns what stands in for the module's `forward_exploration` or `forward_inference`."""
    if _inherits(module, MultiRLModule, method, f"_{method}"):
        return partial(_of_each, {name: forward_pass(one, method) for name, one in module.items()})
    forward: Forward = getattr(module, method)
    if not is_inherited(module, TorchRLModule, method):
        unmasked = getattr(vars(type(module)).get("unmasked"), method, None)
        is_masked = unmasked is getattr(TorchRLModule, method)
        return partial(_in_eval_mode, module, forward) if is_masked else forward
    forward = getattr(module, f"_{method}")
    if method == "forward_exploration":
        forward = _exploration_in_numpy(module) or forward
    return partial(_in_eval_mode, module, forward)


def _inherits(module: RLModule, owner: type, *methods: str) -> bool:
    return all(is_inherited(module, owner, method) for method in methods)


def _of_each(forwards: dict[str, Forward], batch: Batch, **kwargs: Any) -> Batch:
    return {
        name: forwards[name](part, **kwargs) for name, part in batch.items() if name in forwards
    }


def _in_eval_mode(module: TorchRLModule, forward: Forward, batch: Batch, **kwargs: Any) -> Batch:
    """Leaves the module in evaluation mode. RLlib's `forward_train` switches back by itself."""
    if module.training:
        module.eval()
    return forward(batch, **kwargs)


def _exploration_in_numpy(module: Any) -> Forward | None:
    """Returns a cheaper `_forward_exploration`, if the module has that of PPO, SAC or DQN."""
    if _inherits(module, DefaultPPOTorchRLModule, "_forward_exploration", "_forward"):
        pair = module.encoder
        if type(pair) is TorchActorCriticEncoder:
            encoder = pair.encoder if pair.config.shared else pair.actor_encoder
            return partial(_logits, module, network_of(encoder, [module.pi], [module, pair]))
    if _inherits(module, DefaultSACTorchRLModule, "_forward_exploration", "_forward_inference"):
        return partial(_logits, module, network_of(module.pi_encoder, [module.pi], [module]))
    if (
        is_inherited(module, DefaultDQNTorchRLModule, "_forward_exploration")
        and module.get_exploration_action_dist_cls() is TorchCategorical
        and not module.is_stateful()
        and all(parameter.is_cpu for parameter in module.parameters())
    ):
        network = None
        is_plain = _inherits(
            module, DefaultDQNTorchRLModule, "compute_q_values", "_qf_forward_helper"
        )
        if is_plain and module.num_atoms == 1:
            heads = [module.af, module.vf] if module.uses_dueling else [module.af]
            network = network_of(module.encoder, heads, [module])
        return partial(_epsilon_greedy, module, network)
    return None


def _logits(module: TorchRLModule, network: Network | None, batch: Batch, **kwargs: Any) -> Batch:
    if network and (outputs := network(batch[Columns.OBS])):
        return {Columns.ACTION_DIST_INPUTS: torch.from_numpy(outputs[0])}
    from_torch: Batch = module._forward_exploration(batch, **kwargs)
    return from_torch


def _q_values(module: DefaultDQNTorchRLModule, network: Network | None, batch: Batch) -> Any:
    outputs = network(batch[Columns.OBS]) if network else None
    if outputs and len(outputs) == 1:
        return outputs[0]
    if outputs:
        advantages, values = outputs
        means = np.add.reduce(advantages, 1, keepdims=True) / advantages.shape[1]
        if np.isfinite(means).all():
            return advantages - means + values
    with torch.no_grad():
        return module.compute_q_values(batch)[QF_PREDS].numpy()


def _epsilon(schedule: Scheduler, t: int) -> Any:
    """Updates the schedule, but not to the value that it has, since that makes a new tensor."""
    if is_inherited(schedule, Scheduler, "update") and schedule.use_schedule:
        epsilon = np.float32(schedule._schedule.value(t))
        if epsilon == schedule._curr_value.item():
            return epsilon
    return schedule.update(t)


def _epsilon_greedy(
    module: DefaultDQNTorchRLModule, network: Network | None, batch: Batch, t: int
) -> Batch:
    """Chooses DQN's actions from the same random numbers as its own module does.

    An action whose value is 0, NaN or minus infinity is never explored, which is how DQN masks.
    """
    q_values = _q_values(module, network, batch)
    epsilon = _epsilon(module.epsilon_schedule, t)
    is_legal = (q_values != 0) & (q_values > -np.inf)
    if np.count_nonzero(is_legal) < is_legal.size and not is_legal.any(1).all():
        failing: Batch = module._forward_exploration(batch, t)  # It raises RLlib's own error.
        return failing
    at_random = weighted_choices(is_legal)
    explores = noise(torch.Tensor.uniform_, at_random.shape) < epsilon
    return {Columns.ACTIONS: np.where(explores, at_random, q_values.argmax(1))}
