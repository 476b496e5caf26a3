"""Gathers clients' training steps into batches, which wait for the learner."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING

from trainer.external.episodes import Episode
from trainer.queueing.queues import STEPS, DropOldest

if TYPE_CHECKING:
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

_VERSION = "oldest_weights"


class Collector:
    def __init__(self, batch_steps: int, queue_size: int, lookback: int) -> None:
        self.queue = DropOldest(queue_size)
        self.sampled = 0
        self.version = 0
        """The version of the weights that are acting."""
        self._batch_steps, self._lookback = batch_steps, lookback
        self._stepped: dict[Episode, None] = {}
        """The episodes with steps in the next batch, as an ordered set."""
        self._steps = 0
        self._oldest_version = 0

    def note_step(self, episode: Episode) -> None:
        if not self._steps:
            self._oldest_version = self.version
        self._stepped[episode] = None
        self._steps += 1
        self.sampled += 1

    def forget(self, episode: Episode) -> None:
        """Takes out of the next batch an episode whose last observation failed in a connector."""
        if episode in self._stepped:
            del self._stepped[episode]
            self._steps -= len(episode.chunk or ())

    def cut(self, *, even_if_short: bool = False) -> None:
        """Queues the steps so far as a batch, if there are enough of them."""
        if self._steps < (1 if even_if_short else self._batch_steps):
            return
        chunks = [(episode, episode.chunk) for episode in self._stepped]
        for episode, chunk in chunks:
            assert chunk is not None
            episode.chunk = None if chunk.is_done else chunk.cut(self._lookback)
        self.queue.put((chunks, {STEPS: self._steps, _VERSION: self._oldest_version}))
        self._stepped, self._steps = {}, 0

    def take(self) -> list[SingleAgentEpisode]:
        """Returns the episode chunks of the oldest batch. The queue must not be empty."""
        chunks, timesteps = self.queue.get()
        self.queue.meter.note_lag(self.version - timesteps[_VERSION])
        for episode, chunk in chunks:
            if (
                chunk.t_started != episode.learner_step
            ):  # A replay buffer cannot join across a drop.
                episode.learner_id = uuid.uuid4().hex
            chunk.id_, episode.learner_step = episode.learner_id, chunk.t
        return [chunk.to_numpy() for _, chunk in chunks]
