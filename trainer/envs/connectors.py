"""Connectors for observations and rewards that RLlib lacks."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.utils.spaces.space_utils import unbatch
from ray.rllib.utils.typing import EpisodeType

from trainer.envs import spaces
from trainer.envs.agents import SINGLE_AGENT
from trainer.envs.interfaces import AgentID, Space


class StackFrames(ConnectorV2):
    """Joins the last observations along their last axis, oldest first, with zeros before the start.

    RLlib's own takes only one-channel images, and leaves out what a replay buffer needs. This one
    writes each stack into the episode, so every learner sees what the runner saw.
    """

    def __init__(self, *args: object, num_frames: int, **kwargs: object) -> None:
        self.num_frames = num_frames
        super().__init__(*args, **kwargs)

    def recompute_output_observation_space(self, observations: Any, actions: Space) -> Space:
        if isinstance(observations, Dict):
            return Dict({agent: self._stacked(space) for agent, space in observations.items()})
        return self._stacked(observations)

    def _stacked(self, space: Any) -> Box:
        low, high = np.minimum(space.low, 0), np.maximum(space.high, 0)
        return Box(np.tile(low, self.num_frames), np.tile(high, self.num_frames), dtype=space.dtype)

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[EpisodeType], **_: object
    ) -> dict[str, Any]:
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


class BeforeFilter(ConnectorV2):
    """Does nothing but keep a MeanStdFilter from being the first connector.

    As an Algorithm is built, RLlib has the first connector merge the runners' still blank filters.
    The filter's own merge refuses images, and agents whose observations differ in size.
    """

    def __call__(self, *, batch: dict[str, Any], **_: object) -> dict[str, Any]:
        return batch


class _ConvertObservations(ConnectorV2):
    """Replaces the newest observation of each of `agent_ids` with its converted form."""

    def __init__(self, *args: object, agent_ids: Sequence[AgentID], **kwargs: object) -> None:
        self.agent_ids = agent_ids
        super().__init__(*args, **kwargs)

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[()], dict[str, object]]:
        """Returns the arguments, which RLlib records only for a class with its own `__init__`."""
        return (), {"agent_ids": self.agent_ids}

    def converted_space(self, space: Any) -> Box:
        raise NotImplementedError

    def converted(self, space: Any, observation: Any) -> np.ndarray:
        raise NotImplementedError

    def recompute_output_observation_space(self, observations: Any, actions: Space) -> Space:
        if SINGLE_AGENT in self.agent_ids:
            return self.converted_space(observations)
        return Dict(
            {
                agent: self.converted_space(space) if agent in self.agent_ids else space
                for agent, space in observations.items()
            }
        )

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[EpisodeType], **_: object
    ) -> dict[str, Any]:
        for episode in self.single_agent_episode_iterator(episodes):
            agent = episode.agent_id
            if agent is None or agent in self.agent_ids:
                input_space, output_space = self.input_observation_space, self.observation_space
                if agent is not None:
                    input_space, output_space = input_space[agent], output_space[agent]
                observation = self.converted(input_space, episode.get_observations(-1))
                episode.set_observations(at_indices=-1, new_data=observation)
                episode.observation_space = output_space
        return batch


class ScaleImages(_ConvertObservations):
    """Turns images that RLlib's networks fail on into float32, from 0 to 1 if they have bounds."""

    def converted_space(self, space: Box) -> Box:
        return Box(0, 1, space.shape) if space.is_bounded() else Box(-np.inf, np.inf, space.shape)

    def converted(self, space: Box, observation: np.ndarray) -> np.ndarray:
        low, width = pixel_range(space)
        return (np.asarray(observation, np.float32) - low) / width


def pixel_range(image: Box) -> tuple[float, float]:
    """Returns what `ScaleImages` subtracts from each pixel, and what it then divides by."""
    low, high = (float(image.low.min()), float(image.high.max())) if image.is_bounded() else (0, 1)
    return low, (high - low) or 1


class MoveChannelsLast(_ConvertObservations):
    """Moves an image's channels to the last axis, where RLlib's convolutions expect them."""

    def converted_space(self, space: Box) -> Box:
        low, high = (np.moveaxis(bound, 0, -1) for bound in (space.low, space.high))
        return Box(low, high, dtype=low.dtype.type)

    def converted(self, space: Box, observation: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(observation, 0, -1))


class FlattenAnySpace(_ConvertObservations):
    """Gives the vectors of RLlib's `FlattenObservations`, also for the spaces that it fails on."""

    def converted_space(self, space: Space) -> Box:
        return _flat_space(space)

    def converted(self, space: Space, observation: Any) -> np.ndarray:
        return flattened(space, observation)


def _flat_space(space: Space) -> Box:
    return Box(-np.inf, np.inf, flattened(space, deepcopy(space).sample()).shape)


def flattened(space: Space, observation: Any) -> np.ndarray:
    """Returns one vector of the parts, in the order of their keys, with each choice one-hot.

    A choice's index is its value modulo the number of choices. RLlib puts the values that it can
    take, negative ones too, at the same indices, so a network that it trained gets the same input.
    """
    if isinstance(space, Dict | Tuple):
        keys: Any = sorted(space.keys()) if isinstance(space, Dict) else range(len(space))
        parts = [flattened(space[key], observation[key]) for key in keys]
        return np.concatenate([np.zeros(0, np.float32), *parts])
    if not isinstance(space, Discrete | MultiDiscrete):
        return np.ravel(observation).astype(np.float32)
    sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec).astype(np.int64)
    vector = np.zeros(sizes.sum(), np.float32)
    offsets = np.cumsum(sizes) - sizes
    vector[offsets + np.ravel(observation).astype(np.int64) % sizes] = 1
    return vector


class FlattenRecorded(ConnectorV2):
    """Flattens a data set's observations as `FlattenObservations` does an env runner's."""

    def __init__(self, *, space: dict[str, Any]) -> None:
        """Takes the recorded space, since RLlib may hand a learner that of a vector env."""
        self.recorded = spaces.from_data(space)
        self.flat_space = _flat_space(self.recorded)
        super().__init__(space=space)

    def recompute_output_observation_space(self, observations: Space, actions: Space) -> Space:
        return self.flat_space

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[EpisodeType], **_: object
    ) -> dict[str, Any]:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            buffer = episode.observations
            observations = episode.get_observations(
                slice(-buffer.lookback, None), neg_index_as_lookback=True
            )
            steps = unbatch(observations) if episode.is_numpy else observations
            flat = [flattened(self.recorded, observation) for observation in steps]
            episode.observations = InfiniteLookbackBuffer(flat, buffer.lookback)
            if episode.is_numpy:
                episode.observations.finalize()
            episode.observation_space = self.flat_space
        return batch


class ChangeRewards(ConnectorV2):
    """Changes what the learner sees. The episodes, and so the returns, keep the true rewards."""

    def changed(self, rewards: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(
        self, *, batch: dict[str, Any], episodes: list[EpisodeType], **_: object
    ) -> dict[str, Any]:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            rewards = np.asarray(episode.get_rewards(slice(0, len(episode))), np.float32)
            changed = list(self.changed(rewards))
            self.add_n_batch_items(batch, "rewards", changed, len(episode), episode)
        return batch


class ClipRewards(ChangeRewards):
    def __init__(self, *args: object, limit: float | None, **kwargs: object) -> None:
        """Clips to plus or minus `limit`. With no limit, a reward becomes its sign."""
        self.limit = limit
        super().__init__(*args, **kwargs)

    def changed(self, rewards: np.ndarray) -> np.ndarray:
        limit = self.limit
        return np.sign(rewards) if limit is None else np.clip(rewards, -limit, limit)


class ScaleRewards(ChangeRewards):
    def __init__(self, *args: object, factor: float, **kwargs: object) -> None:
        self.factor = factor
        super().__init__(*args, **kwargs)

    def changed(self, rewards: np.ndarray) -> np.ndarray:
        return rewards * self.factor
