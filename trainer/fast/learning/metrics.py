"""Makes a learner's logging cheap, and lets it be reduced once for many updates."""

from typing import Any

import torch
from ray.rllib.core.learner.learner import Learner
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.rllib.utils.metrics.stats import LifetimeSumStats, MaxStats, MeanStats, MinStats, SumStats
from ray.rllib.utils.metrics.stats.series import SeriesStats

from trainer.fast.parts import require_inherited

Key = str | tuple[Any, ...]
_SERIES = {SumStats, MinStats, MaxStats}


def applies_to(learner: Learner) -> bool:
    return True


def install(learner: Learner) -> None:
    require_inherited(learner.metrics, MetricsLogger, "log_value", "log_dict")
    direct = _DirectLogging(learner.metrics)
    learner.metrics.log_value, learner.metrics.log_dict = direct.log_value, direct.log_dict


class _DirectLogging:
    """Pushes a value straight to its statistic. RLlib makes the statistic, the first time."""

    def __init__(self, logger: MetricsLogger) -> None:
        self._logger = logger

    def log_value(self, key: Key, value: Any, **options: Any) -> None:
        found: Any = self._logger.stats
        try:
            for name in (key,) if isinstance(key, str) else key:
                found = found[name]
        except (KeyError, TypeError):
            found = None
        kind, is_count = type(found), type(value) is int
        if kind is LifetimeSumStats and is_count:
            found._lifetime_sum += value
        elif kind is SumStats and is_count and found.values and not found._window:
            found.values[0] += value
        elif found is None or kind is dict:
            MetricsLogger.log_value(self._logger, key, value, **options)
        else:
            found.push(value)

    def log_dict(
        self,
        value_dict: dict[str, Any],
        *,
        key: Key | None = None,
        reduce: str = "mean",
        **options: Any,
    ) -> None:
        prefix = () if key is None else (key,) if isinstance(key, str) else tuple(key)
        with self._logger._threading_lock:  # IMPALA's learner logs in a thread of its own.
            for name, value in value_dict.items():
                if isinstance(value, torch.Tensor | float | int):
                    path = (*prefix, *name) if isinstance(name, tuple) else (*prefix, name)
                    self.log_value(path, value, reduce=reduce, **options)
                else:
                    nested = {name: value}
                    MetricsLogger.log_dict(self._logger, nested, key=key, reduce=reduce, **options)


class ValuesByUpdate:
    """Keeps each update's result for the metrics that are means, or that have a window.

    RLlib reduces a learner's metrics after each update, and then reduces those results. Reduced
    only once, a window would hold the last update alone, and a mean every update's graph.
    """

    def __init__(self, logger: MetricsLogger) -> None:
        self._logger = logger
        self._values: dict[int, tuple[SeriesStats, list[Any]]] = {}

    def end_update(self) -> None:
        self._take(self._logger.stats)

    def _take(self, stats_by_name: dict[str, Any]) -> None:
        for stats in stats_by_name.values():
            kind = type(stats)
            if kind is dict:
                self._take(stats)
            elif (kind is MeanStats or (kind in _SERIES and stats._window)) and stats.values:
                self._values.setdefault(id(stats), (stats, []))[1].append(_result_of(stats))
                stats.values.clear()

    def reduce(self) -> dict[str, Any]:
        for stats, values in self._values.values():
            stats.values = values
        self._values.clear()
        return self._logger.reduce()


def _result_of(stats: SeriesStats) -> Any:
    if len(stats.values) == 1:
        (value,) = stats.values
        if type(value) in (int, float):
            return value
        if type(value) is torch.Tensor and value.numel() == 1:
            return value.item()
    return stats.window_reduce()[0]
