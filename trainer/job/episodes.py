"""The callback that records every finished episode, on whichever env runner played it."""

import time
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_AGENT_ID, DEFAULT_MODULE_ID
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from trainer import private
from trainer.job.results import EPISODES_KEY, Finished, Part

Parts = dict[Any, Part]


class EpisodeRecorder(RLlibCallback):
    """Adds up an episode's chunks as they are sampled.

    RLlib's `prev_episode_chunks` will not do: a learner in the same process has had those very
    objects in hand, and may have added steps to them or changed their rewards.
    """

    def __init__(self) -> None:
        self.unfinished: dict[str, Parts] = {}

    def on_sample_end(self, *, env_runner: Any, samples: Any, **_: Any) -> None:
        # Each running episode has a chunk here, so those abandoned at a forced reset drop out.
        self.unfinished = {
            chunk.id_: _add(self.unfinished.get(chunk.id_, {}), chunk)
            for chunk in samples
            if not chunk.is_done
        }
        for chunk in samples:
            if isinstance(chunk, MultiAgentEpisode):
                private.settle_newcomers(chunk)
        private.spare_discrete_actions(env_runner)
        if not env_runner.config.in_evaluation:
            private.stop_reseeding(env_runner)

    def on_episode_end(
        self, *, episode: Any, metrics_logger: Any, env: Any, env_index: int, **_: Any
    ) -> None:
        parts = _add(self.unfinished.pop(episode.id_, {}), episode)
        if isinstance(episode, MultiAgentEpisode):
            length = episode.env_t
            for agent, paid in env.envs[env_index].get_wrapper_attr("paid_in_episode").items():
                part = parts.get(agent) or Part(str(agent), episode.module_for(agent), 0.0, 0)
                parts[agent] = part._replace(total_return=paid)
        else:
            length = episode.t
        truncated = bool(episode.is_truncated and not episode.is_terminated)
        finished = Finished(episode.id_, time.time(), length, truncated, sorted(parts.values()))
        metrics_logger.log_value(EPISODES_KEY, finished, reduce="item_series")


def _add(parts: Parts, chunk: Any) -> Parts:
    if isinstance(chunk, MultiAgentEpisode):
        pieces = [(agent, each.module_id, each) for agent, each in chunk.agent_episodes.items()]
    else:
        pieces = [(DEFAULT_AGENT_ID, DEFAULT_MODULE_ID, chunk)]
    for agent, module, piece in pieces:
        part = parts.get(agent) or Part(str(agent), module, 0.0, 0)
        parts[agent] = part._replace(
            total_return=part.total_return + float(piece.get_return()),
            steps=part.steps + len(piece),
        )
    return parts
