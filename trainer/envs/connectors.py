"""Connectors that RLlib lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.utils.numpy import flatten_inputs_to_1d_tensor
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space, unbatch

from trainer.envs import spaces


class StackFrames(ConnectorV2):
    """Joins the last observations along their last axis, oldest first, with zeros before the start.

    RLlib's own takes only one-channel images, and leaves out what a replay buffer needs. This one
    writes each stack into the episode, so every learner sees what the runner saw.
    """

    def __init__(self, *given: Any, num_frames: int, **options: Any) -> None:
        self.num_frames = num_frames
        super().__init__(*given, **options)

    def recompute_output_observation_space(self, observations: Any, actions: Any) -> Any:
        if isinstance(observations, Dict):
            return Dict({agent: self._stacked(space) for agent, space in observations.items()})
        return self._stacked(observations)

    def _stacked(self, space: Any) -> Box:
        low, high = np.minimum(space.low, 0), np.maximum(space.high, 0)
        return Box(np.tile(low, self.num_frames), np.tile(high, self.num_frames), dtype=space.dtype)

    def __call__(self, *, batch: Any, episodes: Any, **_: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes):
            stacked = self.observation_space
            space: Any = stacked[episode.agent_id] if isinstance(stacked, Dict) else stacked
            frame = np.asarray(episode.get_observations(-1), space.dtype)
            if frame.shape == space.shape:
                continue
            earlier = episode.get_observations(-2) if episode.t else np.zeros(space.shape)
            stack = np.concatenate([earlier[..., frame.shape[-1] :], frame], axis=-1)
            episode.set_observations(at_indices=-1, new_data=stack.astype(space.dtype))
            episode.observation_space = space
        return batch


class ScaleImages(ConnectorV2):
    """Turns images of whole numbers, which RLlib's networks fail on, into floats from 0 to 1."""

    def __init__(self, *given: Any, agent_ids: Sequence[Any], **options: Any) -> None:
        self.agent_ids = agent_ids
        super().__init__(*given, **options)

    def recompute_output_observation_space(self, observations: Any, actions: Any) -> Any:
        if not isinstance(observations, Dict):
            return Box(0, 1, observations.shape)
        spaces = observations.items()
        return Dict({a: Box(0, 1, s.shape or ()) if a in self.agent_ids else s for a, s in spaces})

    def __call__(self, *, batch: Any, episodes: Any, **_: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes):
            agent = episode.agent_id
            if agent is None or agent in self.agent_ids:
                both: Any = (self.input_observation_space, self.observation_space)
                given, scaled = both if agent is None else (each[agent] for each in both)
                low, high = float(given.low.min()), float(given.high.max())
                image = (np.float32(episode.get_observations(-1)) - low) / (high - low or 1)
                episode.set_observations(at_indices=-1, new_data=image)
                episode.observation_space = scaled
        return batch


class FlattenRecorded(ConnectorV2):
    """Flattens a data set's observations as `FlattenObservations` does an env runner's."""

    def __init__(self, *, space: dict[str, Any]) -> None:
        """The space is given, because RLlib may hand a learner that of a vector of environments."""
        recorded = spaces.from_data(space)
        self.structure = get_base_struct_from_space(recorded)
        self.flat_space = Box(-np.inf, np.inf, self._flat(recorded.sample()).shape, np.float32)
        super().__init__(space=space)

    def recompute_output_observation_space(self, observations: Any, actions: Any) -> Any:
        return self.flat_space

    def _flat(self, observation: Any) -> np.ndarray:
        # Parquet has arrays where a Tuple space has tuples.
        parts = tuple(observation) if isinstance(self.structure, tuple) else observation
        return flatten_inputs_to_1d_tensor(parts, self.structure, batch_axis=False)

    def __call__(self, *, batch: Any, episodes: Any, **_: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            buffer = episode.observations
            seen = episode.get_observations(
                slice(-buffer.lookback, None), neg_index_as_lookback=True
            )
            flat = [self._flat(each) for each in (unbatch(seen) if episode.is_numpy else seen)]
            episode.observations = InfiniteLookbackBuffer(flat, buffer.lookback)
            if episode.is_numpy:
                episode.observations.finalize()
            episode.observation_space = self.flat_space
        return batch


class ClipRewards(ConnectorV2):
    """Clips what the learner sees. The episodes, and so the returns, keep the true rewards."""

    def __init__(self, *given: Any, limit: float | None, **options: Any) -> None:
        """With no limit, a reward becomes its sign."""
        self.limit = limit
        super().__init__(*given, **options)

    def __call__(self, *, batch: Any, episodes: Any, **_: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            paid = np.asarray(episode.get_rewards(slice(0, len(episode))), np.float32)
            limit = self.limit
            clipped = np.sign(paid) if limit is None else np.clip(paid, -limit, limit)
            self.add_n_batch_items(batch, "rewards", list(clipped), len(episode), episode)
        return batch
