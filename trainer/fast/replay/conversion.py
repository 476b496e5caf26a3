"""Moves what a replay buffer holds between RLlib's episodes and arrays, priorities included."""

import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.utils.replay_buffers import MultiAgentEpisodeReplayBuffer
from ray.rllib.utils.spaces.space_utils import unbatch

from trainer.fast.replay.buffer import ArrayBuffer, StoredEpisode
from trainer.fast.replay.counts import Counts
from trainer.fast.replay.steps import Steps


def to_arrays(rllibs: Any) -> ArrayBuffer:
    """Returns a buffer with all that RLlib's held, and leaves that one empty."""
    buffer = ArrayBuffer(rllibs)
    if not rllibs.episodes:
        return buffer
    while rllibs.episodes:
        buffer.store(rllibs.episodes.popleft())
    buffer.env_steps_added = rllibs._num_timesteps_added
    buffer.agent_steps_added = getattr(rllibs, "_num_agent_timesteps_added", buffer.env_steps_added)
    buffer.counts = Counts()
    for module, rows, nodes in _priority_nodes(buffer):
        sums, _, largest = _trees_of(rllibs, module)
        buffer.steps[module].priorities.set(rows, np.array([sums[node] for node in nodes]))
        buffer.steps[module].max_priority = largest
    _empty(rllibs)
    return buffer


def _empty(rllibs: Any) -> None:
    kept = {
        name: getattr(rllibs, name) for name in ("rng", "metrics", "batch_size_B", "batch_length_T")
    }
    rllibs.__init__(
        rllibs.capacity,
        alpha=getattr(rllibs, "_alpha", None),
        metrics_num_episodes_for_smoothing=rllibs._metrics_num_episodes_for_smoothing,
    )
    for name, value in kept.items():
        setattr(rllibs, name, value)


def to_episodes(buffer: ArrayBuffer) -> Any:
    """Returns RLlib's buffer, with what the arrays hold and nothing else."""
    rllibs = buffer.rllibs
    if rllibs.episodes:
        _empty(rllibs)
    buffer.evict_to_capacity()  # The steps may be from the file of a larger buffer.
    is_multi_agent = isinstance(rllibs, MultiAgentEpisodeReplayBuffer)
    logged = rllibs.metrics.stats
    rllibs.metrics.reset()
    for stored in buffer.episodes.values():
        rllibs.add([_episode_of(buffer, stored, is_multi_agent=is_multi_agent)])
    rllibs.metrics.stats = logged  # These steps have been counted as added already.
    rllibs._num_timesteps_added = buffer.env_steps_added
    if is_multi_agent:
        rllibs._num_agent_timesteps_added = buffer.agent_steps_added
    for module, rows, nodes in _priority_nodes(buffer):
        steps, (sums, minima, _) = buffer.steps[module], _trees_of(rllibs, module)
        for node, priority in zip(nodes, steps.priorities.values[rows].tolist(), strict=True):
            sums[node] = minima[node] = priority
        if is_multi_agent:
            rllibs._module_to_max_priority[module] = steps.max_priority
        else:
            rllibs._max_priority = steps.max_priority
    return rllibs


def _trees_of(rllibs: Any, module: str) -> tuple[Any, Any, float]:
    """Returns the module's trees of sums and of minima, and its largest priority."""
    if not isinstance(rllibs, MultiAgentEpisodeReplayBuffer):
        return rllibs._sum_segment, rllibs._min_segment, rllibs._max_priority
    return (
        rllibs._module_to_sum_segment[module],
        rllibs._module_to_min_segment[module],
        rllibs._module_to_max_priority[module],
    )


def _priority_nodes(buffer: ArrayBuffer) -> Iterator[tuple[str, np.ndarray, list[int]]]:
    """Yields each module's rows, and the node of each in RLlib's trees."""
    if buffer.alpha is None:
        return
    rllibs, episodes = buffer.rllibs, list(buffer.episodes.values())
    if isinstance(rllibs, MultiAgentEpisodeReplayBuffer):
        entries = rllibs._module_to_indices
    else:
        own = [(episode, DEFAULT_AGENT_ID, step, node) for episode, step, node in rllibs._indices]
        entries = {DEFAULT_MODULE_ID: own}
    first = rllibs._num_episodes_evicted
    for module, steps in entries.items():
        if steps:
            rows = [episodes[e - first].agents[agent][1][step] for e, agent, step, _ in steps]
            yield module, np.array(rows), [node for *_, node in steps]


def _episode_of(buffer: ArrayBuffer, stored: StoredEpisode, *, is_multi_agent: bool) -> Any:
    """Returns the episode under a new id, so that RLlib takes a later chunk as another."""
    parts = {
        agent: _agents_episode(buffer.steps[module], np.array(rows))
        for agent, (module, rows) in stored.agents.items()
    }
    if not is_multi_agent:
        return parts[DEFAULT_AGENT_ID]
    episode = MultiAgentEpisode(uuid.uuid4().hex)
    episode.env_t = stored.env_steps
    for agent, part in parts.items():
        part.agent_id, part.module_id = agent, stored.agents[agent][0]
        part.multi_agent_episode_id = episode.id_
        episode.agent_episodes[agent] = part
        episode._agent_to_module_mapping[agent] = part.module_id
        episode.env_t_to_agent_t[agent] = InfiniteLookbackBuffer(list(range(len(part) + 1)))
    return episode


def _agents_episode(steps: Steps, rows: np.ndarray) -> SingleAgentEpisode:
    return SingleAgentEpisode(
        observations=unbatch(steps.observations[rows]),
        actions=unbatch(steps.actions[rows[:-1]]),
        rewards=steps.rewards[rows[:-1]].tolist(),
        terminated=bool(steps.terminated[rows[-1]]),
        truncated=bool(steps.truncated[rows[-1]]),
        len_lookback_buffer=0,
    ).to_numpy()
