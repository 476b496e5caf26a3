"""Keeps RLlib's metrics by agent few, where agent ids are many or new in each episode.

RLlib opens several metrics for each id that it ever sees, and reports all of them for ever.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from trainer.envs.agents import Agent
from trainer.report.agent_groups import ALL, MAX_AGENTS, group_of, is_by_agent

_MOST_GROUPS = 50


def limit(config: Any, agents: Iterable[Agent]) -> None:
    """Leaves the listed agents their own metrics, if they are few. Any other joins its group's."""
    names = frozenset(agent.name for agent in agents)
    callback = partial(AgentMetrics, names if len(names) <= MAX_AGENTS else frozenset())
    config.callbacks([*force_list(config.callbacks_class), callback])


class AgentMetrics(RLlibCallback):
    def __init__(self, apart: frozenset[str]) -> None:
        self._apart = apart

    def on_environment_created(self, *, metrics_logger: Any, **_: Any) -> None:
        self._group_in(metrics_logger)

    def on_algorithm_init(self, *, algorithm: Any, **_: Any) -> None:
        if algorithm.local_replay_buffer is not None:
            self._group_in(algorithm.local_replay_buffer.metrics)

    def _group_in(self, logger: Any) -> None:
        if not isinstance(logger.log_value, _Grouping):
            logger.log_value = _Grouping(logger.log_value, self._apart)


class _Grouping:
    """Takes the place of a MetricsLogger's `log_value`. Sums over agents stay what they were."""

    def __init__(self, log_value: Any, apart: frozenset[str]) -> None:
        self._log_value, self._apart = log_value, apart
        self._groups: set[str] = set()

    def __call__(self, key: Any, *arguments: Any, **options: Any) -> None:
        is_pair = isinstance(key, tuple) and len(key) == 2
        if is_pair and str(key[1]) not in self._apart and is_by_agent(key[0]):
            key = (key[0], self._group_of(str(key[1])))
        self._log_value(key, *arguments, **options)

    def _group_of(self, agent: str) -> str:
        group = group_of(agent)
        if len(self._groups) < _MOST_GROUPS:
            self._groups.add(group)
        return group if group in self._groups else ALL
