"""Keeps a runner's per-step metrics in plain Python until its MetricsLogger is read."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import metrics as names
from ray.rllib.utils.metrics.stats import EmaStats
from ray.rllib.utils.typing import AgentID, ModuleID

Key = str | tuple[str, ...]


class Average:
    """One of the logger's moving averages, updated in place. As a context, it times its block."""

    def __init__(self, find_stats: Callable[[], Any]) -> None:
        self._find_stats = find_stats
        self._stats: Any = None
        self.total = 0.0
        """The sum of the values that went in without the statistic's own `push`."""

    def add(self, value: float) -> None:
        stats = self._stats
        if type(stats) is EmaStats:
            self.total += value
            stats._value = stats._ema_coeff * value + (1.0 - stats._ema_coeff) * stats._value
        else:
            self._stats = self._find_stats()
            self._stats.push(value)

    def __enter__(self) -> None:
        self._start = perf_counter()

    def __exit__(self, *_: object) -> None:
        self.add(perf_counter() - self._start)


class Tally:
    """Counts steps and episodes, and logs the counts whenever the logger is read.

    It hooks the logger and not `get_metrics`, which Ray calls on the class of a remote runner. A
    callback that peeks at a count thus sees the right one too.
    """

    def __init__(self, runner: EnvRunner) -> None:
        self.env_steps: int | None = None
        self.episodes: int | None = None
        """Both are None until something is counted, since RLlib then reports NaN and not 0."""
        self.agent_steps: defaultdict[tuple[AgentID, ModuleID], int] = defaultdict(int)
        self._for_prometheus: defaultdict[Any, int] = defaultdict(int)
        self._weights_version: int | None = None

        self._logger = logger = runner.metrics
        self._log_value, self._log_time = logger.log_value, logger.log_time
        self._between_samples = self.average(names.TIME_BETWEEN_SAMPLING)
        self.timers = {key: self.average(key) for key in (names.ENV_STEP_TIMER, names.SAMPLE_TIMER)}
        logger.log_value, logger.log_time = self._value, self._time
        for method in ("peek", "reduce", "get_state"):
            setattr(logger, method, partial(self._flushed, getattr(logger, method)))
        runner._log_env_steps = self.count_for_prometheus

    def average(self, key: Key) -> Average:
        return Average(partial(self._log_time, key))

    def count_env_steps(self, steps: int) -> None:
        self.env_steps = (self.env_steps or 0) + steps

    def count_episodes(self, episodes: int) -> None:
        self.episodes = (self.episodes or 0) + episodes

    def count_for_prometheus(self, metric: Any, num_steps: int) -> None:
        self._for_prometheus[metric] += num_steps

    def _value(self, key: Key, value: Any, **options: Any) -> None:
        if key == names.TIME_BETWEEN_SAMPLING:
            self._between_samples.add(value)
        elif key == names.WEIGHTS_SEQ_NO:
            self._weights_version = value
        else:
            self._log_value(key, value, **options)

    def _time(self, key: Key, **options: Any) -> Any:
        timer = self.timers.get(key) if isinstance(key, str) else None
        return timer or self._log_time(key, **options)

    def _flushed(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._flush()
        return read(*args, **kwargs)

    def _flush(self) -> None:
        if self._weights_version is not None:
            self._log_value(names.WEIGHTS_SEQ_NO, self._weights_version, window=1)
        if self.env_steps is not None:
            self._log_count(names.NUM_ENV_STEPS_SAMPLED, self.env_steps, with_throughput=True)
        if self.episodes is not None:
            self._log_count(names.NUM_EPISODES, self.episodes)
        for (agent, module), steps in self.agent_steps.items():
            self._log_count(names.NUM_AGENT_STEPS_SAMPLED, steps, str(agent))
            self._log_count(names.NUM_MODULE_STEPS_SAMPLED, steps, module)
        for counter, steps in self._for_prometheus.items():
            if steps:
                counter.inc(steps)
        self._weights_version = self.env_steps = self.episodes = None
        self.agent_steps.clear()
        self._for_prometheus.clear()

    def _log_count(self, name: str, count: int, *owner: str, **options: bool) -> None:
        """Adds to a count and to its lifetime twin, through whatever else wraps the logger."""
        log_value = self._logger.log_value
        log_value((name, *owner), count, reduce="sum")
        log_value((f"{name}_lifetime", *owner), count, reduce="lifetime_sum", **options)
