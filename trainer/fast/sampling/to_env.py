"""Stands in for a module-to-env pipeline, and converts and scales whole columns."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.connectors import module_to_env as rllib
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.utils import metrics as names
from ray.rllib.utils.spaces.space_utils import clip_action, unsquash_action
from ray.rllib.utils.typing import AgentID

from trainer.envs.action_connectors import ModuleActionSpaces
from trainer.fast.sampling.arrays import rows, stack, to_array
from trainer.fast.sampling.drawing import clipped, draw
from trainer.fast.sampling.forward import Batch, Forward
from trainer.fast.sampling.metrics import Tally
from trainer.fast.sampling.to_module import LAYOUT

_FIRST = [rllib.TensorToNumpy, rllib.UnBatchToIndividualItems]
_LAST = [
    rllib.RemoveSingleTsTimeRankFromBatch,
    rllib.NormalizeAndClipActions,
    rllib.ListifyDataForVectorEnv,
]


def to_env(pipeline: Any, module: RLModule, tally: Tally) -> Forward:
    """Returns the stand-in, or the pipeline itself if a connector needs actions one by one."""
    is_multi_agent = isinstance(module, MultiRLModule)
    defaults = [*_FIRST, rllib.ModuleToAgentUnmapping, *_LAST] if is_multi_agent else _FIRST + _LAST
    connectors = [one for one in pipeline.connectors if type(one) is not ModuleActionSpaces]
    classes = [type(connector) for connector in connectors]
    is_known = type(pipeline) is rllib.ModuleToEnvPipeline and classes[-len(defaults) :] == defaults
    if not is_known or module.is_stateful():
        return pipeline
    return _ToEnv(connectors, len(classes) - len(defaults), tally)


class _ToEnv:
    """Calls the connectors that draw actions as RLlib does, whatever they are."""

    def __init__(self, connectors: list[ConnectorV2], first_default: int, tally: Tally) -> None:
        self._drawing, self._defaults = connectors[:first_default], connectors[first_default:]
        self._draws_as_usual = [type(one) for one in self._drawing] == [rllib.GetActions]
        self._scaling = connectors[-2]
        self._scalers: dict[tuple[AgentID | None, bool], Callable[[Any], Any]] = {}
        self._timer = tally.average((names.MODULE_TO_ENV_CONNECTOR, names.CONNECTOR_PIPELINE_TIMER))

    def __call__(self, *, batch: Batch, **context: Any) -> Batch:
        with self._timer:
            if context["explore"] and self._draws_as_usual:
                _draw_actions(context["rl_module"], batch)
            for connector in self._drawing:
                batch = connector(batch=batch, data=batch, **context)
            episodes, layout = context["episodes"], context["shared_data"].get(LAYOUT)
            if isinstance(layout, dict) and batch.keys() <= layout.keys():
                return self._by_agent(batch, layout, episodes)
            if isinstance(layout, list) and len(layout) == len(episodes):
                return self._by_env(batch)
            for connector in self._defaults:
                batch = connector(batch=batch, **context)
            return batch

    def _by_env(self, batch: Batch) -> Batch:
        """Returns each column as an array, or as a list if its items are nested."""
        columns = {}
        for name, values in batch.items():
            values = to_array(values)
            if type(values) is not np.ndarray:
                values = rows(values)
                if name in (Columns.ACTIONS, Columns.ACTIONS_FOR_ENV):
                    values = stack(values)
            columns[name] = values
        if self._scaling.normalize_actions or self._scaling.clip_actions:
            actions, scale = columns[Columns.ACTIONS], self._scaler(None)
            shape = getattr(self._scaling._action_space_struct, "shape", None)
            is_flat = type(actions) is np.ndarray and actions.shape[1:] == shape
            columns[Columns.ACTIONS_FOR_ENV] = (
                scale(actions) if is_flat else stack([scale(action) for action in rows(actions)])
            )
        return columns

    def _by_agent(self, batch: Batch, layout: dict[str, Any], episodes: list[Any]) -> Batch:
        """Returns each column as a list with a dict by agent for each environment."""
        index_of = {episode.id_: index for index, episode in enumerate(episodes)}
        columns: dict[str, list[dict[AgentID, Any]]] = {}
        for module, outputs in batch.items():
            owners = [(index_of[episode], agent) for episode, agent in layout[module]]
            for name, values in outputs.items():
                if name not in columns:
                    columns[name] = [{} for _ in episodes]
                column, items = columns[name], rows(to_array(values))
                for row, (index, agent) in enumerate(owners):
                    column[index][agent] = items[row]
        if self._scaling.normalize_actions or self._scaling.clip_actions:
            columns[Columns.ACTIONS_FOR_ENV] = [
                {agent: self._scaler(agent)(action) for agent, action in actions.items()}
                for actions in columns[Columns.ACTIONS]
            ]
        return columns

    def _scaler(self, agent: AgentID | None) -> Callable[[Any], Any]:
        key = agent, self._scaling.normalize_actions
        if key not in self._scalers:
            spaces = self._scaling._action_space_struct
            self._scalers[key] = _scaler_for(spaces if agent is None else spaces[agent], key[1])
        return self._scalers[key]


def _draw_actions(module: RLModule, outputs: Batch) -> None:
    """Adds actions where NumPy can draw them. RLlib's `GetActions` then adds any others."""
    if isinstance(module, MultiRLModule):
        pairs = [(module[name], output) for name, output in outputs.items()]
    else:
        pairs = [(module, outputs)]
    for one, output in pairs:
        if Columns.ACTIONS in output or Columns.ACTION_DIST_INPUTS not in output:
            continue
        if not draw(one.get_exploration_action_dist_cls(), output):
            return  # The later modules' random numbers must come after this one's.


def _scaler_for(space: Any, normalises: bool) -> Callable[[Any], Any]:
    """Returns the function that gives a new action for the environment from a module's."""
    if isinstance(space, Discrete):
        return lambda action: action.copy()
    if isinstance(space, Box) and space.dtype in (np.float32, np.float64) and space.is_bounded():
        low, high, width = space.low, space.high, space.high - space.low
        if normalises:
            return lambda action: clipped(low + (action + 1.0) * width / 2.0, low, high)
        return lambda action: clipped(action, low, high)
    return partial(_scaled_copy, unsquash_action if normalises else clip_action, space)


def _scaled_copy(scale: Callable[[Any, Any], Any], space: Any, action: Any) -> Any:
    return scale(deepcopy(action), space)
