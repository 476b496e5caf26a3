"""Stop conditions. A run finishes as soon as any one of them holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainer.spec.kinds import Number
from trainer.spec.problems import Problems, suggest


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
        "The mean return of the latest episodes (100, unless changed under Reporting).",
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


def read_stop(data: Any, problems: Problems) -> dict[str, float]:
    if not isinstance(data, dict):
        problems.error("stop", "Expected conditions, such as {env_steps: 200000}.")
        return {}
    stop = {}
    for name, limit in data.items():
        if name not in CONDITIONS:
            known = f"The stop conditions are {', '.join(CONDITIONS)}."
            problems.error(f"stop.{name}", known + suggest(name, CONDITIONS))
        elif limit is not None:
            try:
                stop[name] = CONDITIONS[name].kind.clean(limit)
            except ValueError as error:
                problems.error(f"stop.{name}", str(error))
    return stop


def describe(name: str, limit: float) -> str:
    return CONDITIONS[name].phrase.format(f"{limit:,.12g}")


def reached(stop: Mapping[str, float], metrics: Mapping[str, float]) -> str | None:
    """A sentence naming the condition that holds, if one does. NaN reaches nothing."""
    for name, condition in CONDITIONS.items():
        if name in stop and metrics.get(condition.metric, float("nan")) >= stop[name]:
            return f"Reached {describe(name, stop[name])}."
    return None
