"""What RLlib's episodes do at each step and each cut, without the general indexing."""

from copy import deepcopy
from time import perf_counter
from typing import Any

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.utils.typing import AgentID

from trainer.fast.sampling.arrays import stack

ByAgent = dict[AgentID, Any]
_SKIPPED = MultiAgentEpisode.SKIP_ENV_TS_TAG


def cut(episode: SingleAgentEpisode, horizon: int) -> SingleAgentEpisode:
    """Returns the empty chunk that continues the episode, as `episode.cut(horizon)` does."""
    lookback = min(horizon, len(episode.rewards.data))
    chunk = SingleAgentEpisode.__new__(SingleAgentEpisode)
    chunk.id_ = episode.id_
    chunk.t = chunk.t_started = episode.t
    chunk.observations = _tail(episode.observations, horizon + 1, lookback)
    chunk.infos = _tail(episode.infos, horizon + 1, lookback)
    chunk.actions = _tail(episode.actions, horizon, lookback)
    chunk.rewards = _tail(episode.rewards, horizon, lookback)
    chunk.extra_model_outputs = {
        key: _tail(buffer, horizon, lookback) for key, buffer in episode.extra_model_outputs.items()
    }
    chunk._observation_space = episode._observation_space
    chunk._action_space = episode._action_space
    chunk._custom_data = deepcopy(episode._custom_data) if episode._custom_data else {}
    chunk.is_terminated = chunk.is_truncated = False
    chunk.agent_id = chunk.module_id = chunk.multi_agent_episode_id = None
    chunk._start_time = chunk._last_step_time = None
    chunk._last_added_observation = chunk._last_added_infos = None
    return chunk


def _tail(buffer: InfiniteLookbackBuffer, length: int, lookback: int) -> InfiniteLookbackBuffer:
    tail = InfiniteLookbackBuffer.__new__(InfiniteLookbackBuffer)
    tail.data = data = buffer.data[-length:] if length else []
    tail.lookback = lookback if lookback < len(data) else len(data)
    tail.finalized = False
    tail._space, tail._space_struct = buffer._space, buffer._space_struct
    return tail


def to_numpy(episode: SingleAgentEpisode) -> None:
    """Turns the episode's lists into arrays, as `episode.to_numpy()` does."""
    steps = episode.t - episode.t_started
    buffers = [episode.actions, episode.rewards, *episode.extra_model_outputs.values()]
    for buffer in buffers:
        if not steps or buffer.finalized or len(buffer.data) - buffer.lookback != steps:
            episode.to_numpy()
            return
    for buffer in (episode.observations, *buffers):
        buffer.data, buffer.finalized = stack(buffer.data), True


def agents_that_stepped(episode: MultiAgentEpisode) -> set[AgentID]:
    """Returns RLlib's set, in RLlib's order, on which the order of random draws depends."""
    times = episode.env_t_to_agent_t
    return {agent for agent in episode.agent_episodes if times[agent].data[-1] != _SKIPPED}


def add_joint_step(episode: MultiAgentEpisode, step: list[ByAgent], outputs: ByAgent) -> None:
    """Adds an env step. RLlib takes each in which an agent joins, waits or leaves."""
    observations, actions, rewards, infos, terminateds, truncateds = step
    parts, agents = episode.agent_episodes, observations.keys()
    is_plain = (
        agents
        and agents == actions.keys() == rewards.keys()
        and not episode.is_done
        and _go_on(terminateds, observations)
        and _go_on(truncateds, observations)
        and all(
            agent in parts and not parts[agent].is_done and observation is not None
            for agent, observation in observations.items()
        )
    )
    if not is_plain:
        episode.add_env_step(
            observations,
            actions,
            rewards,
            infos,
            terminateds=terminateds,
            truncateds=truncateds,
            extra_model_outputs=outputs,
        )
        return
    episode.env_t += 1
    infos = infos or {}
    for agent, times in episode.env_t_to_agent_t.items():
        if agent not in observations:
            times.data.append(_SKIPPED)
    for agent, observation in observations.items():
        part = parts[agent]
        part.add_env_step(
            observation,
            actions[agent],
            rewards[agent] or 0.0,
            infos.get(agent),
            extra_model_outputs=outputs.get(agent),
        )
        time = part.t - part.t_started + episode.agent_t_started[agent]
        episode.env_t_to_agent_t[agent].data.append(time)
    episode._last_step_time = perf_counter()
    if episode._start_time is None:
        episode._start_time = episode._last_step_time


def _go_on(ends: ByAgent, observations: ByAgent) -> bool:
    """Returns whether the flags end nothing, and name no agent that has not stepped."""
    for agent, has_ended in ends.items():
        if has_ended or (agent not in observations and agent != "__all__"):
            return False
    return True
