"""Tune's stop keys as stop conditions."""

import re
from typing import Any

from trainer.conversion.draft import Draft, Level
from trainer.spec import renames, stopping

_METRICS = {
    "episode_len_mean": "length_mean",
    "episode_reward_max": "env_runners/episode_return_max",
    "episode_reward_min": "env_runners/episode_return_min",
    "episodes_total": "env_runners/num_episodes_lifetime",
}


def translate_stop(stop: Any, draft: Draft) -> None:
    if stop is not None and not isinstance(stop, dict):
        draft.note("stop", "A stopper is code. Which conditions should end the run?", Level.ASKED)
        return
    for name, limit in (stop or {}).items():
        key = f"stop.{name}"
        plain = re.sub(r"(env_runners|env_runner_results|sampler_results|info|counters)/", "", name)
        condition = renames.STOP_KEYS.get(plain, plain)
        if limit is None:
            continue
        if condition in stopping.CONDITIONS:
            draft.carry(key, f"stop.{condition}", limit)
        elif name == "metric" and isinstance(limit, dict):
            for part, value in limit.items():
                draft.carry(key, f"stop.metric.{part}", value)
        elif draft.value_of(stopping.METRIC):
            draft.note(key, "Left out: a spec has one condition on a metric of its own choice.")
        else:
            of_evaluation = renames.STOP_KEYS.get(plain.removeprefix("evaluation/")) == "return"
            metric = "evaluation_return_mean" if of_evaluation else _METRICS.get(plain, name)
            draft.carry(key, stopping.METRIC, metric)
            draft.carry(key, "stop.metric.at_least", limit)
