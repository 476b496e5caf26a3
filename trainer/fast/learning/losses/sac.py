"""SAC's losses for continuous actions, with graphs only where a gradient is needed."""

import math

import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.sac import sac_learner as names
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import POLICY_LOSS_KEY, Learner
from ray.rllib.core.models.base import ENCODER_OUT
from torch.nn import functional

from trainer.fast.learning.losses import off_policy
from trainer.fast.learning.losses.off_policy import Batch
from trainer.fast.learning.optimizer import require_own_parameters
from trainer.fast.parts import StepAside, require_inherited


def check(learner: Learner, name: str) -> None:
    losses = ("compute_loss_for_module", "_compute_loss_for_module_continuous")
    gradients = ("compute_gradients", "configure_optimizers_for_module")
    require_inherited(learner, SACTorchLearner, *losses, *gradients)
    module = learner.module[name]
    forward = ("forward_train", "_forward_train", "_forward_train_continuous")
    require_inherited(module, DefaultSACTorchRLModule, *forward)
    if not isinstance(module.action_space, Box):
        raise StepAside("The actions are discrete.")
    require_own_parameters(learner)
    for optimizer_name, optimizer in learner.get_optimizers_for_module(name):
        parameters = learner._optimizer_parameters[optimizer]
        if optimizer_name.startswith("qf") and not all(p.requires_grad for p in parameters):
            raise StepAside("A critic has frozen parameters, which RLlib's own pass unfreezes.")


def backward(learner: Learner, name: str, batch: Batch) -> torch.Tensor:
    module, config = learner.module[name], learner.config.get_config_for_module(name)
    module.train()
    log_alpha, target_entropy = learner.curr_log_alpha[name], learner.target_entropy[name]
    alpha = math.exp(log_alpha.item())
    now, then = {Columns.OBS: batch[Columns.OBS]}, {Columns.OBS: batch[Columns.NEXT_OBS]}
    policy = module.get_train_action_dist_cls().from_logits

    actions, logp = policy(module.pi(module.pi_encoder(now)[ENCODER_OUT])).rsample_and_logp()
    with torch.no_grad():
        next_policy = policy(module.pi(module.pi_encoder(then)[ENCODER_OUT]))
        next_actions, next_logp = next_policy.sample_and_logp()
        next_q = module.forward_target(then | {Columns.ACTIONS: next_actions})
        targets = off_policy.targets_of(batch, next_q.sub(next_logp, alpha=alpha), config.gamma)

    critics = {names.QF_LOSS_KEY: (module.qf_encoder, module.qf)}
    if config.twin_q:
        critics[names.QF_TWIN_LOSS_KEY] = (module.qf_twin_encoder, module.qf_twin)
    taken, losses, errors = now | {Columns.ACTIONS: batch[Columns.ACTIONS]}, {}, []
    for key, critic in critics.items():
        q = module._qf_forward_train_helper(taken, *critic)
        losses[key] = (
            batch["weights"] * functional.huber_loss(q, targets, reduction="none")
        ).mean()
        errors.append((q.detach() - targets).abs_())
    torch.autograd.backward(list(losses.values()))

    policy_q = module.compute_q_values(now | {Columns.ACTIONS: actions})
    policy_loss = losses[POLICY_LOSS_KEY] = -policy_q.sub(logp, alpha=alpha).mean()
    # With `inputs`, no gradient is computed for the critics' weights.
    actor = learner._optimizer_parameters[learner.get_optimizer(name, "policy")]
    policy_loss.backward(inputs=[parameter for parameter in actor if parameter.requires_grad])

    mean_logp = off_policy.mean_of(logp.numpy(force=True))
    alpha_gradient = -(mean_logp + target_entropy.item())
    log_alpha.grad = torch.full_like(log_alpha, alpha_gradient)
    figures = {key: loss.item() for key, loss in losses.items()}
    figures["alpha_loss"] = log_alpha.item() * alpha_gradient
    total = torch.tensor(sum(figures.values()))
    figures |= {"alpha_value": alpha, "log_alpha_value": log_alpha.item()}
    figures |= {"target_entropy": target_entropy.item(), names.LOGPS_KEY: mean_logp}
    mean_errors = errors[0].lerp(errors[1], 0.5) if config.twin_q else errors[0]
    off_policy.log(learner, name, policy_q, mean_errors, **figures)
    return total
