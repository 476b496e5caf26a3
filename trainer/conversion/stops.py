"""Tune's stop keys as stop conditions."""

import re
from collections.abc import Iterator
from typing import Any

from trainer.conversion.draft import Draft, Level
from trainer.report.metric_names import current_name
from trainer.spec.blocks import stopping
from trainer.spec.fields import renames

_METRICS = {
    "episode_len_mean": "length_mean",
    "episode_reward_max": "env_runners/episode_return_max",
    "episode_reward_min": "env_runners/episode_return_min",
    "timesteps_total": "env_steps",
    "episodes_total": "env_runners/num_episodes_lifetime",
}


def translate_stop(stop: object, draft: Draft) -> None:
    if stop is not None and not isinstance(stop, dict):
        draft.note("stop", "A stopper is code. Which conditions should end the run?", Level.ASKED)
        return
    for name, limit in _flatten(stop or {}):
        key = f"stop.{name}"
        plain = _without_groups(name)
        condition = renames.STOP_KEYS.get(plain, plain)
        if limit is None:
            continue
        if plain in ("agent_timesteps_total", "num_agent_steps_sampled"):
            draft.carry(key, "stop.env_steps", limit, rank=-1)
            draft.note(key, "Now counted in env steps, which is the same only with one agent.")
        elif condition in stopping.CONDITIONS:
            draft.carry(key, f"stop.{condition}", limit)
        elif name == "metric" and isinstance(limit, dict):
            for part, value in limit.items():
                draft.carry(key, f"stop.metric.{part}", value)
        elif draft.value_of(stopping.METRIC):
            draft.note(key, "Left out: a spec has one condition on a metric of its own choice.")
        else:
            draft.carry(key, stopping.METRIC, metric_for(name))
            draft.carry(key, "stop.metric.at_least", limit)


def metric_for(name: str) -> str:
    """Returns the metric that stands for a key of an old result."""
    plain = _without_groups(name)
    if renames.STOP_KEYS.get(plain.removeprefix("evaluation/")) == "return":
        return "evaluation_return_mean" if plain.startswith("evaluation/") else "return_mean"
    return _METRICS.get(plain) or current_name(name)


def _without_groups(name: str) -> str:
    return re.sub(r"(env_runners|info|counters)/", "", current_name(name))


def _flatten(stop: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, limit in stop.items():
        if isinstance(limit, dict) and prefix + name != "metric":
            yield from _flatten(limit, f"{prefix}{name}/")
        else:
            yield prefix + name, limit
