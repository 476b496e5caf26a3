"""Reads an episode's steps as arrays, and knows which learner connectors only do the same."""

from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.connectors import learner as connectors
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.utils.spaces.space_utils import batch
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from ray.rllib.utils.typing import EpisodeType

from trainer.envs.connectors import ChangeRewards, ClipRewards, ScaleRewards
from trainer.fast.parts import StepAside

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_COLLECTING = (
    connectors.AddObservationsFromEpisodesToBatch,
    connectors.AddColumnsFromEpisodesToTrainBatch,
    connectors.AddTimeDimToBatchAndZeroPad,
    connectors.AddStatesFromEpisodesToBatch,
    connectors.AgentToModuleMapping,
    connectors.BatchIndividualItems,
    connectors.NumpyToTensor,
    ClipRewards,
    ScaleRewards,
)


def require_known(learner: Learner, *others: type) -> None:
    """Steps aside unless each connector only collects columns, or is of the `others` classes."""
    if not learner.config.add_default_connectors_to_learner_pipeline:
        raise StepAside("The learner does not have RLlib's default connectors.")
    for piece in learner._learner_connector.connectors:
        if type(piece) not in _COLLECTING and type(piece) not in others:
            raise StepAside(f"The learner connector {type(piece).__name__} needs episodes.")


def reward_connector(pieces: list[ConnectorV2]) -> ChangeRewards | None:
    return next((piece for piece in pieces if isinstance(piece, ChangeRewards)), None)


def module_of(episode: SingleAgentEpisode) -> str:
    return episode.module_id or DEFAULT_MODULE_ID


def agent_episodes(episode: EpisodeType) -> list[SingleAgentEpisode]:
    """Returns each agent's part of the episode, in the order in which connectors take them."""
    if isinstance(episode, SingleAgentEpisode):
        return [episode]
    return [episode.agent_episodes[agent] for agent in episode.agent_ids]


def parts_by_agent(episode: EpisodeType) -> dict[Any, SingleAgentEpisode]:
    """Returns each agent's part of the episode, in the order in which replay buffers take them."""
    is_alone = isinstance(episode, SingleAgentEpisode)
    return {DEFAULT_AGENT_ID: episode} if is_alone else episode.agent_episodes


def steps_in(buffer: InfiniteLookbackBuffer) -> Any:
    """Returns an episode's column, without its lookback, as an array or as nested arrays."""
    data, start = buffer.data, buffer.lookback
    if isinstance(data, np.ndarray):
        return data[start:]
    if buffer.finalized:
        return tree.map_structure(lambda leaf: leaf[start:], data)
    steps = data[start:]
    return batch(steps) if isinstance(steps[0], dict | tuple) else np.array(steps)


def leaves_of(nested: Any) -> list[Any]:
    return tree.flatten(nested) if isinstance(nested, dict | tuple | list) else [nested]


def nested_like(model: Any, leaves: list[Any]) -> Any:
    return tree.unflatten_as(model, leaves) if isinstance(model, dict | tuple | list) else leaves[0]


def learners_dtype(array: np.ndarray) -> np.dtype:
    """Returns the type in which RLlib gives the array's values to a Learner."""
    return _FLOAT32 if array.dtype == _FLOAT64 else array.dtype


def to_tensor(values: Any, device: torch.device | None) -> Any:
    """Converts an array, or a nest of them, as RLlib does. `device` may be None for the CPU."""
    if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
        return convert_to_torch_tensor(values, device=device)
    tensor = torch.from_numpy(values.astype(learners_dtype(values), copy=False))
    return tensor if device is None else tensor.to(device)
