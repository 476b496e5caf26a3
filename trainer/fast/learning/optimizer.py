"""Checks and clips all of an optimizer's gradients at once, and takes Adam's step in one kernel."""

import math
from collections.abc import Callable
from functools import partial

import torch
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch.optim import Adam, AdamW, Optimizer

from trainer.fast.parts import StepAside, require_inherited

Gradients = dict[torch.Tensor, torch.Tensor | None]
_SLOWER_OPTIONS = ("amsgrad", "maximize", "capturable", "differentiable")
_ONE = torch.tensor(1.0)


def applies_to(learner: Learner) -> bool:
    return True


def install(learner: Learner) -> None:
    hooks = ("postprocess_gradients", "postprocess_gradients_for_module", "apply_gradients")
    require_inherited(learner, TorchLearner, *hooks, "_uncompiled_update")
    if learner._grad_scalers is not None or learner._lr_scheduler_classes is not None:
        raise StepAside("The learner has a gradient scaler, or a scheduler from torch.")
    if learner._torch_compile_complete_update:
        raise StepAside("The whole update is compiled.")
    require_own_parameters(learner)
    for module in learner._module_optimizers:
        config = learner.config.get_config_for_module(module)
        if module not in learner.module:
            raise StepAside("An optimizer belongs to no single module.")
        if config.grad_clip and config.grad_clip_by != "global_norm":
            raise StepAside(f"The gradients are clipped by {config.grad_clip_by}.")
    by_rllib = partial(_apply_by_rllib, learner.postprocess_gradients, learner.apply_gradients)
    learner.postprocess_gradients = lambda gradients_dict: gradients_dict
    learner.apply_gradients = partial(_apply, learner, by_rllib)
    for optimizer in learner._optimizer_parameters:
        if type(optimizer).zero_grad is Optimizer.zero_grad:
            optimizer.zero_grad = partial(_zero_grad, optimizer)


def require_own_parameters(learner: Learner) -> None:
    """Steps aside for a shared parameter, whose gradient depends on the order of the optimizers."""
    if _shares_parameters(learner):
        raise StepAside("Two optimizers share a parameter.")


def _shares_parameters(learner: Learner) -> bool:
    return sum(map(len, learner._optimizer_parameters.values())) > len(learner._params)


def _zero_grad(optimizer: Optimizer, set_to_none: bool = True) -> None:
    """Does what torch's own does, without its profiler's and compiler's wrappers."""
    if not set_to_none:
        Optimizer.zero_grad(optimizer, set_to_none=False)
        return
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = None


def _apply_by_rllib(
    postprocess: Callable[[Gradients], Gradients],
    apply: Callable[[Gradients], None],
    gradients: Gradients,
) -> None:
    apply(postprocess(gradients))


@torch.no_grad()
def _apply(
    learner: Learner, by_rllib: Callable[[Gradients], None], gradients_dict: Gradients
) -> None:
    """Leaves the update to RLlib if a gradient is not finite, or needs more than scaling."""
    if _shares_parameters(learner):  # A module that was added later may.
        return by_rllib(gradients_dict)
    steps = []
    for module in learner._module_optimizers:
        config = learner.config.get_config_for_module(module)
        for name, optimizer in learner.get_optimizers_for_module(module):
            given = (gradients_dict.get(p) for p in learner._optimizer_parameters[optimizer])
            gradients = [gradient for gradient in given if gradient is not None]
            is_scaled = not config.grad_clip or config.grad_clip_by == "global_norm"
            if not is_scaled or module not in learner.module or any(g.is_sparse for g in gradients):
                return by_rllib(gradients_dict)
            if not math.isfinite(norm := _norm_of(gradients)):
                return by_rllib(gradients_dict)
            steps.append((module, config, name, optimizer, gradients, norm))
    for parameter, gradient in gradients_dict.items():
        if gradient is not None and parameter.grad is not gradient:
            parameter.grad = gradient
    for module, config, name, optimizer, gradients, norm in steps:
        if config.grad_clip and gradients and norm + 1e-6 > config.grad_clip:
            torch._foreach_mul_(gradients, config.grad_clip / (norm + 1e-6))
        if config.grad_clip or config.log_gradients:
            learner.metrics.log_value((module, f"gradients_{name}_global_norm"), norm, window=1)
        if not _fused_step(optimizer):
            optimizer.step()
    return None


def _norm_of(gradients: list[torch.Tensor]) -> float:
    if not gradients:
        return 0.0
    return math.hypot(*torch.stack(torch._foreach_norm(gradients)).tolist())


def _fused_step(optimizer: Optimizer) -> bool:
    """Takes the step with torch's fused kernel if it can, and returns whether it did.

    The optimizer's own `fused` option would be saved in checkpoints, and `step` spends longer in
    Python than the kernel does on a small network. On a GPU `step` is already batched.
    """
    if type(optimizer) not in (Adam, AdamW) or len(optimizer.param_groups) != 1:
        return False
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        return False
    (group,) = optimizer.param_groups
    if "step" in vars(optimizer) or any(group[option] for option in _SLOWER_OPTIONS):
        return False  # A scheduler from torch wraps `step` to count its calls.
    parameters, gradients, states = [], [], []
    for parameter in group["params"]:
        if (gradient := parameter.grad) is not None:
            # The first step, by torch itself, makes the state.
            state = optimizer.state.get(parameter)
            is_plain = parameter.is_cpu and parameter.is_contiguous() and gradient.is_contiguous()
            if not (state and is_plain and parameter.dtype is torch.float32):
                return False
            parameters.append(parameter)
            gradients.append(gradient)
            states.append(state)
    if parameters:
        counts = [state["step"] for state in states]
        torch._foreach_add_(counts, _ONE, alpha=1.0)
        # In an older torch, only the class tells.
        is_decoupled = group.get("decoupled_weight_decay", type(optimizer) is AdamW)
        kernel = torch._fused_adamw_ if is_decoupled else torch._fused_adam_
        kernel(
            *(parameters, gradients),
            *([state[moment] for state in states] for moment in ("exp_avg", "exp_avg_sq")),
            *([], counts),
            lr=float(group["lr"]),
            beta1=float(group["betas"][0]),
            beta2=float(group["betas"][1]),
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=False,
        )
    return True
