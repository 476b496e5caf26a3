"""Changes a rate, a term of the loss or a clip in one Learner, in the process that holds it."""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

from ray.rllib.core.learner.learner import Learner
from ray.rllib.utils.schedules.scheduler import Scheduler

from trainer import ray_internals
from trainer.job.changing import configs
from trainer.spec.changeable import GRADIENT_CLIPS, RATES

_MADE_FROM = {
    "entropy_coeff": "entropy_coeff_schedulers_per_module",
    "target_entropy": "target_entropy",
}
"""The learner's dicts that fill themselves from the config, once for each module."""
_LOSS_METHODS = ("compute_losses", "compute_loss_for_module")
_GRADIENT_METHODS = ("postprocess_gradients", "postprocess_gradients_for_module")


def refusal(name: str, module: str, learner: Learner) -> str:
    """Returns why the setting would not take effect in this learner, or an empty string."""
    if name in RATES and not _optimizers_at(name, module, learner)[0]:
        return (
            f"No optimizer takes its rate from {name}. Have your Learner register one with "
            f"lr_or_lr_schedule=config.{name}, and with no scheduler from torch."
        )
    made = getattr(learner, _MADE_FROM.get(name, ""), None)
    if made is not None and not isinstance(made, defaultdict):
        return f"Your Learner keeps a {_MADE_FROM[name]} of its own. Fork the run to change it."
    return ""


def change(name: str, module: str, value: Any, env_steps: int, learner: Learner) -> str:
    """Makes the next update use the value. Returns a sentence on what it may not reach, if any."""
    with getattr(learner, "between_updates", nullcontext)():
        if name in RATES:
            return _change_rate(name, module, value, env_steps, learner)
        configs.set_value(learner.config, name, value, module)
        if (made := getattr(learner, _MADE_FROM.get(name, ""), None)) is not None:
            for owner in [module] if module else list(learner.module.keys()):
                made.pop(owner, None)
                if isinstance(made[owner], Scheduler):
                    made[owner].update(timestep=env_steps)
    methods = _GRADIENT_METHODS if name in GRADIENT_CLIPS else _LOSS_METHODS
    if any(not getattr(type(learner), method).__module__.startswith("ray.") for method in methods):
        return "The Learner is your own, so this holds wherever it reads the config as it updates."
    return ""


def _change_rate(name: str, module: str, value: Any, env_steps: int, learner: Learner) -> str:
    following, others = _optimizers_at(name, module, learner)
    configs.set_value(learner.config, name, value, module)
    for owner, optimizer in following:
        rate = configs.value_for(learner.config, name, owner)
        schedule = Scheduler(rate, framework=learner.framework, device=learner.device)
        ray_internals.lr_schedules(learner)[optimizer] = schedule
        # RLlib would set it only after the next update. It starts a schedule in 32 bits.
        now = schedule.update(timestep=env_steps) if env_steps else schedule.get_current_value()
        for group in optimizer.param_groups:
            group["lr"] = now
    if others:
        return f"These optimizers have rates of their own, and keep them: {', '.join(others)}."
    return ""


def _optimizers_at(
    name: str, module: str, learner: Learner
) -> tuple[list[tuple[str, Any]], list[str]]:
    """Returns the optimizers that have this rate, with their modules, and the names of the rest.

    A Learner of the user's may register any optimizer with any rate, so the value must match.
    """
    config, schedules = learner.config, ray_internals.lr_schedules(learner)
    following, others = [], []
    for owner, label, optimizer in ray_internals.optimizers(learner):
        has_own = name in config.algorithm_config_overrides_per_module.get(owner, {})
        if (owner != module if module else has_own) or label not in (RATES[name] or [label]):
            continue
        rate = ray_internals.given_to(schedules[optimizer]) if optimizer in schedules else None
        if rate is not None and configs.is_same(rate, configs.value_for(config, name, owner)):
            following.append((owner, optimizer))
        else:
            others.append(f"{label} of {owner}")
    return following, others
