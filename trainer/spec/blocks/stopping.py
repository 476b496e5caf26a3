"""Stop conditions. A run finishes as soon as any one of them holds."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from trainer.spec.fields import renames
from trainer.spec.fields.catalog import Setting
from trainer.spec.fields.value_types import Nullable, Number, Text
from trainer.spec.paths import values_under
from trainer.spec.problems import Problems
from trainer.spec.validation.sections import read_values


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
SETTINGS = {
    each.path: each
    for each in (
        *(
            Setting(f"stop.{name}", Nullable(each.kind), None, each.help, first=True)
            for name, each in CONDITIONS.items()
        ),
        Setting(METRIC, Nullable(Text(500)), None, "Any logged metric, as a run's page names it."),
        Setting("stop.metric.at_least", Nullable(Number()), None, "Stop once it is this or more."),
        Setting("stop.metric.at_most", Nullable(Number()), None, "Stop once it is this or less."),
    )
}


def read_stop(data: Any, problems: Problems) -> dict[str, Any]:
    """The valid values, by path."""
    given = dict(values_under("stop", data, problems))
    for path in list(given):
        if now := renames.STOP_KEYS.get(path.removeprefix("stop.").rpartition("/")[2]):
            fix = {path: None, f"stop.{now}": given.pop(path)}
            problems.error(path, f"In a spec this condition is called {now}.", fix)
    read = read_values(given, SETTINGS, "stop", problems)
    values = {path: value for path, value in read.items() if value is not None}
    of_metric = {path for path in values if path.startswith("stop.metric.")}
    if of_metric and not (METRIC in of_metric and len(of_metric) == 2):
        if not problems.any_under("stop.metric"):
            problems.error(METRIC, "Give the metric's name, and one of at_least and at_most.")
        return {path: value for path, value in values.items() if path not in of_metric}
    return values


def describe(name: str, limit: Any) -> str:
    if name != "metric":
        return CONDITIONS[name].phrase.format(f"{limit:,.12g}")
    side = "at_least" if "at_least" in limit else "at_most"
    return f"{limit['name']} of {side.replace('_', ' ')} {limit[side]:,.12g}"


def bounds(name: str, limit: Any) -> tuple[str, float, float]:
    """The metric that a condition watches, and the range in which it holds."""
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
