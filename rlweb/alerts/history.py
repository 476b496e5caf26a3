"""What a run has logged and how it is set up, in the form that the checks read."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trainer.diagnostics import names
from trainer.spec.blocks.stopping import BUDGETS, CONDITIONS
from trainer.spec.model import Spec
from trainer.spec.observations import REWARD_SCALE
from trainer.spec.opponents import WIN_RATE

FAIR_SHARE = 0.2
"""A run has had a fair budget once it has used this share of its own."""
FAIR_STEPS = 2_000_000
FAIR_WITHOUT_BUDGET = {"env_steps": 200_000, "wall_time": 1800}
FAIR_ITERATIONS = 20
FAIR_EPISODES = 20

_LEARNERS = ("learners/{}/{}", "info/learner/{}/learner_stats/{}", "info/learner/{}/{}")
"""Where RLlib logs a module's metrics, today and on its old API stack."""
_OF_LEARNERS = """total_loss num_module_steps_trained vf_loss vf_loss_unclipped vf_explained_var
    mean_kl_loss kl entropy qf_mean mean_q alpha_value diff_num_grad_updates_vs_sampler_policy"""
_OF_MODULE = re.compile(
    rf"{names.OF_MODULES}/(.+)/(?:{'|'.join(names.STATISTICS)})"
    rf"|(?:learners|info/learner)/(?!__all)([^/]+)/(?:learner_stats/)?(?:{'|'.join(_OF_LEARNERS.split())})"
)
_OF_RUN = re.compile(
    rf"return_mean|length_mean|{WIN_RATE}|module_return_mean/.+|random_play/.+"
    r"|(env_runners/|sampler_results/)?(memory_mb|episode_(return|reward)_(min|max))"
)
AXES = ("env_steps", "wall_time")


def is_read(metric: str) -> bool:
    return bool(_OF_RUN.fullmatch(metric) or _OF_MODULE.fullmatch(metric))


class Points(NamedTuple):
    metric: str
    iterations: np.ndarray
    values: np.ndarray

    def __bool__(self) -> bool:
        return bool(len(self.values))

    def where(self, kept: np.ndarray) -> "Points":
        return Points(self.metric, self.iterations[kept], self.values[kept])

    def known(self) -> "Points":
        """Leaves out NaN, which RLlib logs for an iteration that had no value."""
        return self.where(~np.isnan(self.values))

    def latest(self, count: int = 3) -> float:
        """Returns the median of the last values. With fewer it is NaN, which meets no test."""
        values = self.values[-count:]
        return float(np.sort(values)[count // 2]) if len(values) == count else np.nan


@dataclass(frozen=True)
class History:
    spec: Spec
    settings: Mapping[str, Any]
    """The values in force, by path. Of an imported run, some may be unknown."""
    series: Mapping[str, tuple[np.ndarray, ...]]
    """Iterations and values, by metric and for each of `AXES`. Early points may have gaps."""
    is_zero_sum: bool = False
    start: Mapping[str, float] = field(default_factory=dict)
    """The iteration, env steps and wall time that it has inherited from a checkpoint."""
    has_own_loop: bool = False
    """Whether a script trains it, here or elsewhere."""
    has_convolutions: bool = False
    changed_at: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """The first iteration with a setting's latest live change, by its path and its module or ""."""

    def points(self, *metrics: str) -> Points:
        """Returns the first of these metrics that has any points."""
        for metric in metrics:
            if metric in self.series and len(self.series[metric][0]):
                return Points(metric, *self.series[metric])
        return Points(metrics[0], np.empty(0), np.empty(0))

    def between(self, after: float, through: float = np.inf) -> "History":
        """Returns the history of only these iterations."""
        cut = {}
        for metric, (iterations, values) in self.series.items():
            kept = slice(*np.searchsorted(iterations, [after, through], side="right"))
            cut[metric] = (iterations[kept], values[kept])
        return replace(self, series=cut)

    @cached_property
    def modules(self) -> list["Module"]:
        """The modules that learn."""
        found = filter(None, map(_OF_MODULE.fullmatch, self.series))
        named = sorted({match[1] or match[2] for match in found if self.points(match[0])})
        return [Module(self, name) for name in named]

    @cached_property
    def used(self) -> dict[str, float]:
        """The iterations, env steps and seconds that the run itself has trained for."""
        steps, seconds = (self.points(axis) for axis in AXES)
        if not steps:
            return dict.fromkeys(("iteration", *AXES), 0)
        reached = (steps.iterations[-1], steps.values[-1], seconds.values[-1])
        return {
            axis: float(value) - self.start.get(axis, 0)
            for axis, value in zip(("iteration", *AXES), reached, strict=True)
        }

    @cached_property
    def lengths(self) -> np.ndarray:
        """The mean length of an episode, at each iteration that had one."""
        lengths = self.points("length_mean").values
        return lengths[(lengths >= 1) & np.isfinite(lengths)]

    @cached_property
    def return_ranges(self) -> list[Points]:
        """The lowest and the highest return in each iteration."""
        places = ("env_runners/episode_return", "episode_reward", "env_runners/episode_reward")
        return [self.points(*(f"{p}_{end}" for p in places)).known() for end in ("min", "max")]

    @cached_property
    def largest_return(self) -> float:
        """The largest magnitude of any return, on the scale on which the learner sees rewards."""
        returns = np.concatenate([[0], *(end.values for end in self.return_ranges)])
        return float(np.abs(returns).max()) * self.spec.get(REWARD_SCALE, 1)

    @cached_property
    def episodes(self) -> float:
        """Estimates the episodes that the run has finished, from their mean length."""
        return self.used["env_steps"] / self.lengths.mean() if len(self.lengths) else 0

    @cached_property
    def has_had_fair_budget(self) -> bool:
        if self.used["iteration"] < FAIR_ITERATIONS or self.episodes < FAIR_EPISODES:
            return False
        limits = {
            CONDITIONS[name].metric: limit
            for name in BUDGETS
            if (limit := self.spec.stop.get(name))
        }
        enough = [
            (axis, FAIR_SHARE * (limit - self.start.get(axis, 0))) for axis, limit in limits.items()
        ]
        enough += [("env_steps", FAIR_STEPS)] if limits else FAIR_WITHOUT_BUDGET.items()
        return any(self.used[axis] >= amount for axis, amount in enough)

    @property
    def algorithm(self) -> str:
        """Its algorithm's name, which is empty for a run that was imported without one."""
        return self.spec.data.get("algorithm", "")

    @property
    def steps_once_per_batch(self) -> bool:
        """Whether an update is usually one gradient step, and not epochs of them as in PPO."""
        return bool(self.algorithm) and not self.spec.adapter.samples_each_batch

    @property
    def may_be_steered(self) -> bool:
        """Whether the user's code may change the task or the opponents, as a curriculum does."""
        return self.has_own_loop or self.has_own("callbacks")

    @property
    def has_head_start(self) -> bool:
        """Whether it began with trained weights, and so may have been good from the first."""
        modules = map(self.spec.module, self.spec.named_modules)
        return bool(self.start) or any(module.checkpoint for module in modules)

    def has_own(self, *parts: str) -> bool:
        """Returns whether the user's code is named in a setting with one of these in its path."""
        paths = [*self.spec.built_code, *(path for path, _ in self.spec.code.names())]
        return any(part in path for path in paths for part in parts)

    @cached_property
    def module_overrides(self) -> dict[str, dict[str, Any]]:
        """A script may have given a whole config for a module, of which only a name is stored."""
        given = self.spec.module_overrides
        pairs = given.items() if isinstance(given, dict) else ()
        return {module: values for module, values in pairs if isinstance(values, dict)}

    def number(self, path: str) -> float | None:
        return highest_of(self.settings.get(path))


def highest_of(setting: object) -> float | None:
    """Returns a number as it is, a schedule's highest value, and None for anything else."""
    if isinstance(setting, list) and all(isinstance(step, list) and step for step in setting):
        return max(filter(None, (highest_of(step[-1]) for step in setting)), default=None)
    is_number = isinstance(setting, int | float) and not isinstance(setting, bool)
    return float(setting) if is_number else None  # type: ignore[arg-type]


@dataclass(frozen=True)
class Module:
    history: History
    name: str

    def measured(self, statistic: str) -> Points:
        """Returns one of `trainer.diagnostics.names.STATISTICS`."""
        return self.history.points(names.of_module(self.name, statistic))

    def logged(self, *metrics: str) -> Points:
        """Returns the first of these metrics of RLlib's learner that the run has."""
        return self.history.points(*_in_learners(self.name, metrics))

    def setting(self, name: str) -> float | None:
        """Returns a number in the `training` section, which the module may have its own of."""
        own = highest_of(self.history.module_overrides.get(self.name, {}).get(name))
        return self.history.number(f"training.{name}") if own is None else own

    def since_change(self, points: Points, *settings: str) -> Points:
        """Leaves out the points from before a live change of one of these `training` settings."""
        keys = ((f"training.{name}", module) for name in settings for module in ("", self.name))
        first = max(self.history.changed_at.get(key, 0) for key in keys)
        return points.where(points.iterations >= first)


def _in_learners(module: str, metrics: Iterable[str]) -> list[str]:
    return [place.format(module, metric) for metric in metrics for place in _LEARNERS]
