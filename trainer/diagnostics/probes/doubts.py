"""Reasons why a sound setup may miss a probe's answer.

Each function returns a sentence, or "" if it finds no such reason.
"""

import copy

import numpy as np
import torch
from gymnasium.spaces import Discrete
from ray.rllib.core import ALL_MODULES
from ray.rllib.core.learner.learner import Learner

from trainer.diagnostics.probes import measuring
from trainer.diagnostics.probes.attempts import Attempt
from trainer.diagnostics.probes.catalog import Probe
from trainer.diagnostics.probes.environments import ProbeEnvs, side_of
from trainer.diagnostics.probes.observations import as_vector

_MANY_ACTIONS = 32
_LARGE_OBSERVATION, _SMALL_GAP = 20, 0.2


def why_unfit(probe: Probe, learner: Learner, name: str) -> str:
    module = learner.module[name].unwrapped()
    if not (probe.rewards_actions or measuring.has_values(module)):
        return "The module has neither compute_values nor compute_q_values."
    space = copy.deepcopy(module.action_space)
    if probe.rewards_actions and side_of(space, space.sample()) is None:
        return f"The probe finds no two actions to choose between in {space}."
    return ""


def of_learner(attempts: list[Attempt]) -> str:
    """Returns why a Learner that has not passed may still be sound."""
    if any(attempt.is_improving for attempt in attempts):
        return "It was still getting closer when the probe's time ran out."
    first = attempts[0]
    start, end = first.measurements[0], first.measurements[-1]
    if end.has_other_rewards:
        return "A connector of the Learner changes the rewards, so the right value is not known."
    return first.slow_optimizer if end.error <= start.error + 0.2 else ""


def of_optimizers(learner: Learner, name: str, rate: float) -> str:
    optimizers = dict(learner.get_optimizers_for_module(name))
    optimizers |= dict(learner.get_optimizers_for_module(ALL_MODULES))
    for optimizer in optimizers.values():
        own = optimizer.param_groups[0]["lr"]
        if isinstance(optimizer, torch.optim.SGD | torch.optim.Adadelta | torch.optim.Adagrad):
            return (
                f"The probe's rate suits Adam, and may be too low for {type(optimizer).__name__}."
            )
        if 1e-7 < own < rate / 3:
            return f"An optimizer keeps a rate of its own, {own:.2g}, which may be too low here."
    return ""


def of_module(attempt: Attempt, learner: Learner, name: str) -> str:
    module, probe = learner.module[name].unwrapped(), attempt.probe
    if not attempt.measurements:
        return ""
    if any("BatchNorm" in type(layer).__name__ for layer in module.modules()):
        return "Batch normalisation cannot work with so few different observations."
    space = module.action_space
    is_by_action = probe.rewards_actions or hasattr(module, "compute_q_values")
    if is_by_action and isinstance(space, Discrete) and int(space.n) > _MANY_ACTIONS:
        return f"The probe may be too short for {space.n} actions."
    rewarded = frozenset().union(*(one.rewarded for one in attempt.measurements))
    if len(rewarded) < len(probe.episodes):
        return "Even at first it never took a right action, as if a mask or its bounds forbid them."
    return ""


def of_inputs(probe: Probe, envs: ProbeEnvs, size: float) -> str:
    shown = [as_vector(one.observation) for pair in envs.observations.values() for one in pair]
    size = size or np.abs(np.concatenate(shown)).max(initial=0)
    if size > _LARGE_OBSERVATION:
        return f"The network is given numbers as large as {size:,.0f}, which may be the cause."
    for first, second in envs.observations.values():
        a, b = as_vector(first.observation), as_vector(second.observation)
        uses_both = len({index for episode in probe.episodes for index in episode}) > 1
        if uses_both and a.shape == b.shape and np.abs(a - b).max(initial=0) < _SMALL_GAP:
            return "The environment's observations hardly differ, which may be the cause."
    return ""
