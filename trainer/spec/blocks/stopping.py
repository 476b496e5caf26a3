"""Stop conditions. A run finishes as soon as any one of them holds."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Nullable, Number, Text


@dataclass(frozen=True)
class Condition:
    metric: str
    kind: Number
    help: str
    phrase: str


CONDITIONS = {
    "return": Condition(
        "return_mean",
        Number(),
        "The mean return of the latest episodes, once there are enough (100, unless changed under "
        "Reporting).",
        "a mean return of {}",
    ),
    "env_steps": Condition(
        "env_steps", Number(1, whole=True), "Env steps sampled for training.", "{} env steps"
    ),
    "iterations": Condition(
        "iteration", Number(1, whole=True), "Training iterations.", "iteration {}"
    ),
    "seconds": Condition(
        "wall_time", Number(0, above=True), "Time spent training.", "{} seconds of training"
    ),
}
BUDGETS = ("env_steps", "iterations", "seconds")

METRIC = "stop.metric.name"
SETTINGS = by_path(
    *(
        Setting(f"stop.{name}", Nullable(condition.kind), None, condition.help, first=True)
        for name, condition in CONDITIONS.items()
    ),
    Setting(METRIC, Nullable(Text(500)), None, "Any logged metric, as a run's page names it."),
    Setting("stop.metric.at_least", Nullable(Number()), None, "Stop once it is this or more."),
    Setting("stop.metric.at_most", Nullable(Number()), None, "Stop once it is this or less."),
)


def describe(name: str, limit: Any) -> str:
    if name != "metric":
        return CONDITIONS[name].phrase.format(f"{limit:,.12g}")
    side = "at_least" if "at_least" in limit else "at_most"
    return f"{limit['name']} of {side.replace('_', ' ')} {limit[side]:,.12g}"


def bounds(name: str, limit: Any) -> tuple[str, float, float]:
    """Returns the metric that a condition watches, and the range in which it holds."""
    if name != "metric":
        return CONDITIONS[name].metric, limit, math.inf
    return limit["name"], limit.get("at_least", -math.inf), limit.get("at_most", math.inf)


def reached(
    stop: Mapping[str, Any], metrics: Mapping[str, float], filling: Container[str] = ()
) -> str | None:
    """Returns a sentence that names the condition which holds, if one does.

    NaN reaches nothing, and neither does a mean in `filling`, whose window is not full.
    """
    for name in (name for name in ("metric", *CONDITIONS) if name in stop):
        metric, low, high = bounds(name, stop[name])
        if metric not in filling and low <= metrics.get(metric, math.nan) <= high:
            return f"Reached {describe(name, stop[name])}."
    return None
