"""Tells from a run's returns whether it is learning."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from rlweb.alerts.history import History, Points
from trainer.diagnostics import names
from trainer.spec.opponents import WIN_RATE

STANDARD_ERRORS = 2
FEWEST_POINTS = 3
LEAST_SPREAD = 0.05
"""As a share of the mean. Random play may get the same worst return in every episode."""
FALLEN = 0.7
"""A run has collapsed once it has lost this share of what it had gained."""
FALLEN_IF_STEERED = 0.9
"""A callback or a script may run a curriculum, whose every stage lowers the return."""
STAYS_FOR = 0.15
"""It must have stayed down for this share of its env steps, and for `STAYS_FOR_POINTS`."""
STAYS_FOR_POINTS = 5
_RETURN = "return_mean"
_OF_MODULE = "module_return_mean/"


@dataclass(frozen=True)
class RandomPlay:
    mean: float
    spread: float
    """The standard deviation of an episode's return."""
    episodes: float

    @property
    def least_spread(self) -> float:
        return max(self.spread, LEAST_SPREAD * abs(self.mean))


@dataclass(frozen=True)
class Collapse:
    best: float
    best_at: int
    threshold: float
    last_up_at: int
    """The last iteration at which the score was above the threshold."""


@dataclass(frozen=True)
class Progress:
    history: History

    @cached_property
    def score(self) -> Points:
        """The metric that learning must raise. It is empty where opponents may improve too."""
        history = self.history
        trained = [module.name for module in history.modules]
        playing = [n.removeprefix(_OF_MODULE) for n in history.series if n.startswith(_OF_MODULE)]
        metric = ""
        if history.is_zero_sum:
            metric = WIN_RATE
        elif len(trained) == 1 and set(playing) - set(trained) and not history.may_be_steered:
            metric = _OF_MODULE + trained[0]
        elif len(playing) <= 1 or self._share_their_returns(playing):
            metric = _RETURN
        points = history.points(metric)
        return points.where(np.isfinite(points.values))

    def _share_their_returns(self, modules: list[str]) -> bool:
        first, *others = (self.history.points(_OF_MODULE + name).values for name in modules)
        return all(len(first) == len(other) and np.allclose(first, other) for other in others)

    @cached_property
    def random_play(self) -> RandomPlay | None:
        """The random baseline, if the score can be held against it."""
        metrics = (names.RANDOM_RETURN, names.RANDOM_SPREAD, names.RANDOM_EPISODES)
        found = [self.history.points(metric) for metric in metrics]
        if self.score.metric != _RETURN or not all(found):
            return None
        return RandomPlay(*(float(points.values[-1]) for points in found))

    @property
    def _window_size(self) -> float:
        return self.history.number("reporting.metrics_num_episodes_for_smoothing") or 100

    @property
    def _window(self) -> float:
        """The number of episodes that the latest score is a mean of."""
        return max(min(self._window_size, self.history.episodes), 1)

    @cached_property
    def noise(self) -> float:
        """How far the score moves by chance."""
        if self.random_play:
            return STANDARD_ERRORS * self.random_play.least_spread / math.sqrt(self._window)
        if self.score.metric == WIN_RATE:
            return STANDARD_ERRORS * 0.5 / math.sqrt(self._window)
        return 0.05 * float(np.abs(self.score.values).mean())

    @cached_property
    def random_limit(self) -> float:
        """The highest score that is no better than random play."""
        random = self.random_play
        assert random
        errors = STANDARD_ERRORS * math.sqrt(1 / random.episodes + 1 / self._window)
        return random.mean + random.least_spread * min(errors, 1)

    @property
    def is_known(self) -> bool:
        return len(self.score.values) >= FEWEST_POINTS

    @cached_property
    def level(self) -> float:
        """The mean of the score's last quarter."""
        return float(np.array_split(self.score.values[::-1], 4)[0].mean())

    @cached_property
    def rise(self) -> float:
        """How far the score has risen since its first quarter.

        A run may have learnt all within that. With no baseline to show it, the first point does.
        """
        first = float(np.array_split(self.score.values, 4)[0].mean())
        if not self.random_play:
            first = min(first, float(self.score.values[0]))
        return max(self.level, float(self.score.values[-1])) - first

    @property
    def is_flat(self) -> bool:
        return self.rise <= self.noise

    @cached_property
    def is_as_random(self) -> bool:
        return bool(self.is_known and self.random_play) and (
            self.is_flat and self.level <= self.random_limit
        )

    @cached_property
    def is_poor(self) -> bool:
        """Whether the run has not learnt, has collapsed, or is stuck far below its goal."""
        if not self.is_known:
            return False
        if self.is_as_random or self.collapse or self._is_stuck_below_goal():
            return True
        return not self.random_play and self.is_flat and self._ought_to_rise

    @property
    def _ought_to_rise(self) -> bool:
        """Whether a flat score is a bad sign, where there is no baseline to hold it against."""
        if self.history.has_head_start:
            return False
        if self.score.metric == WIN_RATE:
            return self.level <= 0.5
        # One module may be playing both sides of a game.
        return not (self.score.metric == _RETURN and self.history.spec.is_multi_agent)

    @property
    def is_good(self) -> bool:
        """Whether it has clearly learnt. Between this and `is_poor` lies room for doubt."""
        if not self.is_known or self.is_poor or self._is_far_from_goal:
            return False
        is_above_random = self.random_play and self.level > self.random_limit + 2 * self.noise
        return bool(is_above_random) or self.rise > 2 * self.noise

    @property
    def _is_far_from_goal(self) -> bool:
        """Whether the score is less than halfway to the return at which the run stops."""
        goal = self.history.spec.stop.get("return")
        if goal is None or self.score.metric != _RETURN:
            return False
        return max(self.level, self.score.values[-1]) < (self._floor + goal) / 2

    def _is_stuck_below_goal(self) -> bool:
        if not (self._is_far_from_goal and self.history.has_had_fair_budget):
            return False
        earlier, later = np.array_split(self.score.values, 2)
        return bool(later.max() <= earlier.max() + self.noise)

    @property
    def _floor(self) -> float:
        return self.random_play.mean if self.random_play else float(self.score.values[0])

    @cached_property
    def collapse(self) -> Collapse | None:
        """Describes a fall from the run's own best, if the score has stayed down since."""
        _, iterations, values = self.score
        if len(values) <= STAYS_FOR_POINTS:
            return None
        steps = self.history.points("env_steps")
        sampled = np.interp(iterations, steps.iterations, steps.values)
        # Until its window is full, a mean may be that of one lucky episode.
        own_steps = sampled - self.history.start.get("env_steps", 0)
        episodes = own_steps * self.history.episodes / max(self.history.used["env_steps"], 1)
        if not (is_full := episodes >= self._window_size).any():
            return None
        best_index = int(np.where(is_full, values, -np.inf).argmax())
        best, gain = float(values[best_index]), float(values[best_index]) - self._floor
        if self.random_play:
            by_chance = self.random_play.least_spread
        else:
            by_chance = 4 * STANDARD_ERRORS * _scatter(values, lag=int(is_full.argmax()) + 1)
        if gain <= max(4 * self.noise, by_chance):
            return None
        threshold = best - gain * (FALLEN_IF_STEERED if self.history.may_be_steered else FALLEN)
        last_up = int(np.flatnonzero(values >= threshold)[-1])
        has_stayed = sampled[-1] - sampled[last_up] >= STAYS_FOR * own_steps[-1]
        if len(values) - last_up <= STAYS_FOR_POINTS or not has_stayed:
            return None
        return Collapse(best, int(iterations[best_index]), threshold, int(iterations[last_up]))


def _scatter(values: np.ndarray, lag: int) -> float:
    """Returns a running mean's standard deviation about its trend. Too few points give infinity.

    Points that are `lag` apart have no episode in common.
    """
    if len(values) < 6 * lag:
        return math.inf
    bends = values[2 * lag :] - 2 * values[lag:-lag] + values[: -2 * lag]
    # A median leaves out the collapse itself. A bend has six times the variance of a point.
    return float(np.median(np.abs(bends))) / NormalDist().inv_cdf(0.75) / math.sqrt(6)
