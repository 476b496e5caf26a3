"""rlweb's own metrics, from a result of any RLlib since 2018."""

import itertools
import math
from collections.abc import Mapping

from trainer.report.events import Iteration

_FORMER_GROUPS = {
    "sampler_results": "env_runners",
    "env_runner_results": "env_runners",
    "evaluation_results": "evaluation",
    "learner_results": "learners",
    "fault_tolerance_stats": "fault_tolerance",
}
_RETURNS = (
    "env_runners/episode_return_mean",
    "episode_reward_mean",
    "env_runners/episode_reward_mean",
    "episode_return_mean",
)
_MEANS = {
    "return_mean": _RETURNS,
    "length_mean": ("env_runners/episode_len_mean", "episode_len_mean"),
    "evaluation_return_mean": tuple(f"evaluation/{name}" for name in _RETURNS),
}
_STEPS = (
    "num_env_steps_sampled_lifetime",
    "env_runners/num_env_steps_sampled_lifetime",
    "num_env_steps_sampled",
    "counters/num_env_steps_sampled",
    "info/num_env_steps_sampled",
    "timesteps_total",
    "info/num_steps_sampled",
)
"""In this order, since the last two have at times counted each agent's steps."""
_BY_MODULE = (
    "env_runners/module_episode_returns_mean/",
    "env_runners/policy_reward_mean/",
    "policy_reward_mean/",
)
REQUIRED_KEYS = {"training_iteration", "time_total_s", *_STEPS, *itertools.chain(*_MEANS.values())}
"""The keys, by today's names, from which rlweb's own metrics and axes come."""


def current_name(name: str) -> str:
    """Returns a result's key with its groups named as today's RLlib names them."""
    group, slash, rest = name.partition("/")
    group = _FORMER_GROUPS.get(group, group)
    return group + slash + (current_name(rest) if group == "evaluation" else rest)


def iteration_from(logged: Mapping[str, float], before: Iteration | None) -> Iteration:
    """`logged` has a result's numbers by path. Raises ValueError."""
    number = logged.get("training_iteration", math.nan)
    if not (1 <= number < 2**53 and number.is_integer()):
        raise ValueError("It has no training_iteration of 1 or more.")
    # Where a release logged a number under two names, today's name decides.
    renamed = {current_name(name): value for name, value in logged.items()} | dict(logged)
    metrics = {}
    for ours, theirs in _MEANS.items():
        if found := [renamed[name] for name in theirs if name in renamed]:
            metrics[ours] = next(filter(math.isfinite, found), found[0])
    for name, value in renamed.items():
        if name.startswith(_BY_MODULE):
            module = next(name.removeprefix(each) for each in _BY_MODULE if name.startswith(each))
            metrics[f"module_return_mean/{module}"] = value
    steps = next((renamed[name] for name in _STEPS if 0 < renamed.get(name, 0) < 2**62), None)
    seconds = logged.get("time_total_s", math.nan)
    return Iteration(
        iteration=int(number),
        env_steps=int(steps or (before.env_steps if before else 0)),
        wall_time=seconds if 0 <= seconds < math.inf else before.wall_time if before else 0,
        metrics=metrics | {name: value for name, value in logged.items() if name not in metrics},
    )
