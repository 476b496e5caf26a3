"""Tells apart the games of an evaluation, in which greedy players may play one game many times."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

import numpy as np
import tree

from trainer.report.events import EpisodeRecord
from trainer.spec.model import Spec

if TYPE_CHECKING:
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode


def digest_of(episode: MultiAgentEpisode, record: EpisodeRecord, spec: Spec) -> str:
    """Returns a digest of who played, and of all that they saw, did and won.

    It is empty if no teams met. It is also empty if a random module played, since each such game is
    a fresh draw even when it turns out like another.
    """
    has_random = any(spec.module(part.module).kind == "random" for part in record.agents)
    if (
        not (spec.mapping or spec.maps_by_function)
        or has_random
        or not spec.referee.games(record.agents)
    ):
        return ""
    results = [(part.agent, part.module, part.total_return) for part in record.agents]
    digest = hashlib.sha256(repr(results).encode())
    for agent in sorted(episode.agent_episodes, key=str):
        agent_episode = episode.agent_episodes[agent]
        for values in tree.flatten([agent_episode.get_observations(), agent_episode.get_actions()]):
            digest.update(np.asarray(values).tobytes())
    return digest.hexdigest()[:32]
