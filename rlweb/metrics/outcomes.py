"""What a run achieved, as the verdict, the leaderboard, TPE and early stopping all count it.

A run that reached the goal is ahead of one that did not, and the sooner the better. The rest are
ordered by the metric at a common step. A run that failed or ended in NaN is behind all others.
One that is still running, or was stopped, has not failed: it counts as far as it has come.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlweb.metrics.selectors import series_of_each
from rlweb.runs.models import Run, SettingValue, State
from rlweb.runs.selectors import scores
from trainer.spec.blocks import stopping

_UNITS = {"env_steps": "{} env steps", "iteration": "iteration {}", "wall_time": "{} s"}
AXIS_NAMES = {"env_steps": "env steps", "iteration": "iterations", "wall_time": "seconds"}


def describe_step(step: float, axis: str) -> str:
    return _UNITS[axis].format(f"{round(step):,}")


@dataclass(frozen=True)
class Goal:
    """A stop condition on a metric."""

    metric: str
    level: float
    is_at_most: bool = False

    def __str__(self) -> str:
        if self.metric == scores.RETURN and not self.is_at_most:
            return stopping.describe("return", self.level)
        side = "at_most" if self.is_at_most else "at_least"
        return stopping.describe("metric", {"name": self.metric, side: self.level})


def goals_by_run(runs: Iterable[Run]) -> defaultdict[int, list[Goal]]:
    """Returns each run's stop conditions on metrics, with the one on its return first."""
    rows = SettingValue.objects.filter(
        run__in=[run.pk for run in runs], path__in=list(stopping.SETTINGS)
    )
    stops: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for pk, path, number, text in rows.values_list("run", "path", "number", "text"):
        stops[pk][path] = text if path == stopping.METRIC else number
    goals = defaultdict(list)
    for pk, stop in stops.items():
        for path, metric in (
            ("stop.return", scores.RETURN),
            ("stop.metric.at_least", stop.get(stopping.METRIC)),
            ("stop.metric.at_most", stop.get(stopping.METRIC)),
        ):
            if metric and stop.get(path) is not None:
                goals[pk].append(Goal(metric, stop[path], path.endswith("at_most")))
    return goals


def goal_metric(runs: Sequence[Run]) -> str | None:
    """Returns the measure of success on which all of these runs stop, if there is one.

    A condition on any other metric, such as a count of episodes or a loss that has blown up, is
    a budget or a guard, and to meet it sooner is no merit.
    """
    goals = goals_by_run(runs)
    metrics = {
        next((goal.metric for goal in goals[run.pk] if _is_success(goal)), None) for run in runs
    }
    return metrics.pop() if len(metrics) == 1 else None


def _is_success(goal: Goal) -> bool:
    words = ("return", "win_rate", "info_mean/")
    return not goal.is_at_most and any(word in goal.metric for word in words)


@dataclass(frozen=True, eq=False)
class Curve:
    """The finite points of one metric of one run, and how that run ended."""

    x: np.ndarray
    y: np.ndarray
    env: str
    seed: str
    """Runs of a group that share one are not independent, and count as one."""
    is_finished: bool = True
    has_crashed: bool = False
    has_diverged: bool = False
    goals: Sequence[Goal] = ()
    """The run's stop conditions on this metric."""
    short_until: float = -math.inf
    """Points up to this x are means of a window that was not full."""

    @property
    def has_failed(self) -> bool:
        return self.has_crashed or self.has_diverged

    @property
    def end(self) -> float:
        return float(self.x[-1]) if len(self.x) else -math.inf

    def value_at(self, step: float) -> float:
        """Returns the value at a step, interpolated.

        Outside the curve, this is its first or its last value.
        """
        return float(np.interp(step, self.x, self.y))

    def steps_to(self, goal: Goal | None) -> float | None:
        """Returns the first x at which the goal holds over a full window, as a run's stop does."""
        if goal is None:
            return None
        holds = self.y <= goal.level if goal.is_at_most else self.y >= goal.level
        steps = self.x[holds & (self.x > self.short_until)]
        return float(steps[0]) if len(steps) else None


def curves_of(
    runs: Sequence[Run], metric: str, axis: str, seeds: Sequence[str] | None = None
) -> list[Curve]:
    """Returns a curve for each run, in order. By default a run's seed is the one it was given."""
    goals = goals_by_run(runs)
    cut_short = _cut_short(runs)
    curves = []
    begun = [run for run in runs if run.iteration]  # A sweep may have a thousand queued.
    read = series_of_each(begun, [metric, "iteration"], axis)
    nothing = (np.empty(0), np.empty(0))
    for run, seed in zip(runs, seeds or [str(run.seed) for run in runs], strict=True):
        series = next(read) if run.iteration else {metric: nothing, "iteration": nothing}
        (x, y), (steps, iterations) = series[metric], series["iteration"]
        short = steps[iterations <= scores.last_short_iteration(run, metric)]
        is_finite = np.isfinite(y)
        is_finished = run.state == State.FINISHED
        curves.append(
            Curve(
                x[is_finite],
                y[is_finite],
                run.env,
                seed,
                is_finished and run.pk not in cut_short,
                has_crashed=run.state == State.FAILED,
                has_diverged=_has_diverged(is_finite, is_finished),
                goals=[goal for goal in goals[run.pk] if goal.metric == metric],
                short_until=float(short.max()) if len(short) else -math.inf,
            )
        )
    return curves


def _cut_short(runs: Sequence[Run]) -> set[int]:
    """Returns the ids of the imported runs that end well before most on their environment.

    A trial's folder does not tell one that was killed from one that met its stop condition.
    """
    by_env = defaultdict(list)
    for run in runs:
        if run.origin == Run.Origin.IMPORTED:
            by_env[run.env].append(run)
    ids: set[int] = set()
    for imported in by_env.values():
        usual = np.median([run.env_steps for run in imported])
        ids.update(run.pk for run in imported if run.env_steps < 0.9 * usual)
    return ids


def _has_diverged(is_finite: np.ndarray, is_finished: bool) -> bool:
    """Tells whether a metric ends in NaN or infinity.

    RLlib also logs NaN until the first episode ends, and between evaluations. So NaN at the end
    counts only if it has lasted longer than any gap that the run came back from.
    """
    places = np.flatnonzero(is_finite)
    if not len(places):
        return is_finished and len(is_finite) > 0
    return bool(len(is_finite) - places[-1] > np.diff(places, prepend=-1).max())


def shared_goal(curves: Iterable[Curve], *, lower_is_better: bool) -> Goal | None:
    """Returns the easiest of the runs' goals, since no run was stopped short of that one."""
    goals = [goal for curve in curves for goal in curve.goals if goal.is_at_most == lower_is_better]
    easiest = max if lower_is_better else min
    return easiest(goals, key=lambda goal: goal.level) if goals else None


def common_step(curves: Iterable[Curve], enough: float) -> float:
    """Returns the furthest x that all reach, or infinity if none of them counts.

    A run that failed does not drag it down, nor does an unfinished one that is short of `enough`.
    """
    not_failed = (curve for curve in curves if len(curve.x) and not curve.has_failed)
    return min(
        (curve.end for curve in not_failed if curve.is_finished or curve.end >= enough),
        default=math.inf,
    )


def worst_value(curves: Iterable[Curve], *, lower_is_better: bool) -> float:
    """Returns what stands for a failed run in a mean: the worst value that any run logged."""
    values = np.concatenate([curve.y for curve in curves])
    if not len(values):
        return math.nan
    return float(values.max() if lower_is_better else values.min())


class Outcome(NamedTuple):
    value: float | None = None
    """The metric's value, or None if the run failed."""
    steps: float | None = None
    """How long it took to reach the goal, if it did."""


FAILED = Outcome()


def ranks_of(outcomes: Sequence[Outcome], *, lower_is_better: bool) -> np.ndarray:
    """Returns each one's rank, from 1 for the worst. Equal outcomes share the mean of theirs."""

    def key(outcome: Outcome) -> tuple[int, float]:
        if outcome.value is None:
            return 0, 0
        if outcome.steps is None:
            return 1, -outcome.value if lower_is_better else outcome.value
        return 2, -outcome.steps

    keys = [key(outcome) for outcome in outcomes]
    places = defaultdict(list)
    for place, sort_key in enumerate(sorted(keys), start=1):
        places[sort_key].append(place)
    return np.array([(places[sort_key][0] + places[sort_key][-1]) / 2 for sort_key in keys])
