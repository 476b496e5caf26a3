"""Finds rlweb's own metrics in a result, under the names that any RLlib since 2018 gave them."""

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
"""They are tried in order, since in some releases the last two count agent steps."""
_MODULE_RETURN_PREFIXES = (
    "env_runners/module_episode_returns_mean/",
    "env_runners/policy_reward_mean/",
    "policy_reward_mean/",
)
REQUIRED_KEYS = {"training_iteration", "time_total_s", *_STEPS, *itertools.chain(*_MEANS.values())}
"""rlweb's own metrics and axes come from these keys, which are in today's names."""


def current_name(name: str) -> str:
    """Returns a result's key with its groups named as today's RLlib names them."""
    group, slash, rest = name.partition("/")
    group = _FORMER_GROUPS.get(group, group)
    return group + slash + (current_name(rest) if group == "evaluation" else rest)


def iteration_from(logged: Mapping[str, float], before: Iteration | None) -> Iteration:
    """Returns the event for a flattened result, or raises ValueError if it names no iteration.

    Where the result gives no env steps or no time, those of the iteration `before` are kept.
    """
    number = logged.get("training_iteration", math.nan)
    if not (1 <= number < 2**53 and number.is_integer()):
        raise ValueError("It has no training_iteration of 1 or more.")
    # Where a release logged a number under two names, today's name decides.
    renamed = {current_name(name): value for name, value in logged.items()} | dict(logged)
    env_steps = env_steps_in(renamed)
    if env_steps is None:
        env_steps = before.env_steps if before else 0
    seconds = logged.get("time_total_s", math.nan)
    if not 0 <= seconds < math.inf:
        seconds = before.wall_time if before else 0
    means = means_in(renamed)
    return Iteration(
        iteration=int(number),
        env_steps=env_steps,
        wall_time=seconds,
        metrics=means | {name: value for name, value in logged.items() if name not in means},
    )


def env_steps_in(result: Mapping[str, float]) -> int | None:
    for name in _STEPS:
        if 0 < result.get(name, 0) < 2**62:
            return int(result[name])
    return None


def means_in(result: Mapping[str, float]) -> dict[str, float]:
    """Returns the mean returns and lengths under rlweb's names. A finite value is preferred."""
    means = {}
    for metric, rllib_names in _MEANS.items():
        if values := [result[name] for name in rllib_names if name in result]:
            means[metric] = next(filter(math.isfinite, values), values[0])
    for name, value in result.items():
        for prefix in _MODULE_RETURN_PREFIXES:
            if name.startswith(prefix):
                means[f"module_return_mean/{name.removeprefix(prefix)}"] = value
    return means
