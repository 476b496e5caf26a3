"""Stands in for an env-to-module pipeline, and batches the observations in one go."""

from collections.abc import Iterator
from typing import Any

import torch
from ray.rllib.connectors import env_to_module as rllib
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import metrics as names
from ray.rllib.utils.metrics.utils import to_snake_case
from ray.rllib.utils.spaces.space_utils import BatchedNdArray

from trainer.fast.columns import to_tensor
from trainer.fast.sampling.arrays import stack
from trainer.fast.sampling.episodes import agents_that_stepped
from trainer.fast.sampling.forward import Batch, Forward
from trainer.fast.sampling.metrics import Tally

LAYOUT = "memorized_map_structure"
"""The key in the connectors' shared data that tells whose each row of the batch is."""

_FIRST = [
    rllib.AddObservationsFromEpisodesToBatch,
    rllib.AddTimeDimToBatchAndZeroPad,
    rllib.AddStatesFromEpisodesToBatch,
]
_LAST = [rllib.BatchIndividualItems, rllib.NumpyToTensor]


def to_module(pipeline: Any, module: RLModule, tally: Tally) -> Forward:
    """Returns the stand-in, or the pipeline itself unless it ends in RLlib's default connectors."""
    is_multi_agent = isinstance(module, MultiRLModule)
    defaults = [*_FIRST, rllib.AgentToModuleMapping, *_LAST] if is_multi_agent else _FIRST + _LAST
    classes = [type(connector) for connector in pipeline.connectors]
    is_known = type(pipeline) is rllib.EnvToModulePipeline and classes[-len(defaults) :] == defaults
    if not is_known or module.is_stateful():
        return pipeline
    return _ToModule(pipeline.connectors, len(classes) - len(defaults), tally)


class _ToModule:
    """Calls the connectors ahead of the default ones as RLlib does, whatever they are."""

    def __init__(self, connectors: list[ConnectorV2], first_default: int, tally: Tally) -> None:
        prefix = names.ENV_TO_MODULE_CONNECTOR
        timers = (prefix, names.TIMERS, names.CONNECTOR_TIMERS)
        self._custom = [
            (connector, tally.average((*timers, to_snake_case(type(connector).__name__))))
            for connector in connectors[:first_default]
        ]
        self._defaults = connectors[first_default:]
        device = torch.device(connectors[-1]._device or "cpu")
        self._device = None if device.type == "cpu" else device
        self._timer = tally.average((prefix, names.CONNECTOR_PIPELINE_TIMER))
        self._length_in = tally.average(names.ENV_TO_MODULE_SUM_EPISODES_LENGTH_IN)
        self._length_out = tally.average(names.ENV_TO_MODULE_SUM_EPISODES_LENGTH_OUT)

    def __call__(self, *, batch: Batch, **context: Any) -> Batch:
        episodes = context["episodes"]
        if context["metrics"] is None:  # These episodes have ended, and no module sees the batch.
            for connector, _ in self._custom:
                batch = connector(batch=batch, data=batch, **context)
            return {}
        length = sum(map(len, episodes))
        self._length_in.add(length)
        with self._timer:
            for connector, timer in self._custom:
                with timer:
                    batch = connector(batch=batch, data=batch, **context)
                if not isinstance(batch, dict):
                    name = type(connector).__name__
                    raise ValueError(f"The connector {name} must return its batch, not {batch!r}.")
            batched = self._batched(batch, episodes, context["rl_module"], context["shared_data"])
            if batched is None:
                for connector in self._defaults:
                    batch = connector(batch=batch, **context)
        self._length_out.add(length)
        return batch if batched is None else batched

    def _batched(
        self, batch: Batch, episodes: list[Any], module: RLModule, shared_data: dict[str, Any]
    ) -> Batch | None:
        """Returns the module's input, or None if a connector has left the batch in a rare form."""
        if Columns.INFOS in batch:
            return None
        if isinstance(episodes[0], SingleAgentEpisode):
            columns = _columns(batch, episodes)
            if columns is None or isinstance(module, MultiRLModule):
                return None
            shared_data[LAYOUT] = [episode.id_ for episode in episodes]
            return self._tensors(columns)
        grouped = _columns_by_module(batch, episodes)
        if grouped is None or not all(name in module for name in grouped[0]):
            return None
        shared_data[LAYOUT] = grouped[1]
        return {name: self._tensors(columns) for name, columns in grouped[0].items()}

    def _tensors(self, columns: dict[str, list[Any]]) -> Batch:
        return {name: to_tensor(stack(items), self._device) for name, items in columns.items()}


def _one_item_each(column: Any, keys: list[tuple[Any, ...]]) -> list[Any] | None:
    """Returns a column's items, if a connector has added exactly one for each of the keys."""
    if not isinstance(column, dict) or list(column) != keys:
        return None
    items = [added[0] for added in column.values() if len(added) == 1]
    return items if len(items) == len(keys) and not any(map(_has_rows, items[:1])) else None


def _has_rows(item: Any) -> bool:
    while isinstance(item, dict | tuple) and item:
        item = next(iter(item.values() if isinstance(item, dict) else item))
    return isinstance(item, BatchedNdArray)


def _columns(
    batch: Batch, parts: list[SingleAgentEpisode], keys: list[tuple[Any, ...]] | None = None
) -> dict[str, list[Any]] | None:
    """Returns each column with an item for each of the episodes, or None if it has others."""
    columns = {}
    for name, column in batch.items():
        items = _one_item_each(column, keys or [(part.id_,) for part in parts])
        if items is None:
            return None
        columns[name] = items
    if Columns.OBS not in columns:
        columns[Columns.OBS] = [part.observations.data[-1] for part in parts]
    return columns


def _columns_by_module(
    batch: Batch, episodes: list[MultiAgentEpisode]
) -> tuple[dict[str, dict[str, list[Any]]], dict[str, list[tuple[str, Any]]]] | None:
    """Returns each module's columns for the agents that must act, and whose each row is."""
    parts = list(parts_that_stepped(episodes))
    keys = [(part.multi_agent_episode_id, part.agent_id, part.module_id) for part in parts]
    columns = _columns(batch, parts, keys)
    if columns is None:
        return None
    rows: dict[str, list[int]] = {}
    for row, part in enumerate(parts):
        if not (part.is_terminated or part.is_truncated):
            rows.setdefault(part.module_id, []).append(row)
    by_module = {
        module: {name: [items[row] for row in own] for name, items in columns.items()}
        for module, own in rows.items()
    }
    return by_module, {module: [keys[row][:2] for row in own] for module, own in rows.items()}


def parts_that_stepped(episodes: list[MultiAgentEpisode]) -> Iterator[SingleAgentEpisode]:
    for episode in episodes:
        for agent in agents_that_stepped(episode):
            yield episode.agent_episodes[agent]
