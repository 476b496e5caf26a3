"""Keeps RLlib's metrics by agent few, where agent ids are many or new in each episode.

RLlib opens several metrics for each id that it ever sees, and reports all of them for ever.
"""

from collections.abc import Callable, Iterable
from functools import partial

from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from trainer.envs.agents import Agent
from trainer.report.agent_groups import ALL, MAX_AGENTS, group_of, is_by_agent

_MAX_GROUPS = 50


def limit(config: AlgorithmConfig, agents: Iterable[Agent]) -> None:
    """Adds the callback that logs agents' metrics by group of ids.

    The listed agents keep metrics of their own, if there are few of them.
    """
    names = frozenset(agent.name for agent in agents)
    callback = partial(AgentMetrics, names if len(names) <= MAX_AGENTS else frozenset())
    config.callbacks([*force_list(config.callbacks_class), callback])


class AgentMetrics(RLlibCallback):
    def __init__(self, ungrouped: frozenset[str]) -> None:
        self._ungrouped = ungrouped
        self._has_patched_runner = False

    def on_environment_created(self, *, metrics_logger: MetricsLogger, **_: object) -> None:
        # The environments are made again after a failure, and the fast path may by then have
        # wrapped the patch in one of its own.
        if not self._has_patched_runner:
            self._has_patched_runner = True
            self._patch_logger(metrics_logger)

    def on_algorithm_init(self, *, algorithm: Algorithm, **_: object) -> None:
        if algorithm.local_replay_buffer is not None:
            self._patch_logger(algorithm.local_replay_buffer.metrics)

    def _patch_logger(self, logger: MetricsLogger) -> None:
        if not isinstance(logger.log_value, _Grouping):
            logger.log_value = _Grouping(logger.log_value, self._ungrouped)


class _Grouping:
    """Takes the place of a MetricsLogger's `log_value`. Sums over agents stay what they were."""

    def __init__(self, log_value: Callable[..., None], ungrouped: frozenset[str]) -> None:
        self._log_value, self._ungrouped = log_value, ungrouped
        self._groups: set[str] = set()

    def __call__(self, key: str | tuple[str, ...], *args: object, **kwargs: object) -> None:
        is_pair = isinstance(key, tuple) and len(key) == 2
        if is_pair and str(key[1]) not in self._ungrouped and is_by_agent(key[0]):
            key = (key[0], self._group_of(str(key[1])))
        self._log_value(key, *args, **kwargs)

    def _group_of(self, agent: str) -> str:
        group = group_of(agent)
        if len(self._groups) < _MAX_GROUPS:
            self._groups.add(group)
        return group if group in self._groups else ALL
