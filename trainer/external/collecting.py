"""Gathers clients' training steps into batches, which wait for the learner."""

import uuid
from typing import Any

from trainer.external.episodes import Episode
from trainer.queueing.queues import STEPS, DropOldest

_VERSION = "oldest_weights"


class Collector:
    def __init__(self, batch_steps: int, queue_size: int, lookback: int) -> None:
        self.queue = DropOldest(queue_size)
        self.sampled = 0
        self.version = 0
        """Of the weights that are acting."""
        self._batch_steps, self._lookback = batch_steps, lookback
        self._stepped: dict[Episode, None] = {}
        self._steps = 0
        self._oldest = 0

    def note_step(self, episode: Episode) -> None:
        if not self._steps:
            self._oldest = self.version
        self._stepped[episode] = None
        self._steps += 1
        self.sampled += 1

    def forget(self, episode: Episode) -> None:
        """Its newest observation did not pass the connectors."""
        if self._stepped.pop(episode, 0) is None:
            self._steps -= len(episode.chunk)

    def cut(self, *, even_if_short: bool = False) -> None:
        if self._steps < (1 if even_if_short else self._batch_steps):
            return
        chunks = [(each, each.chunk) for each in self._stepped]
        for episode, chunk in chunks:
            episode.chunk = None if chunk.is_done else chunk.cut(self._lookback)
        self.queue.put((chunks, {STEPS: self._steps, _VERSION: self._oldest}))
        self._stepped, self._steps = {}, 0

    def take(self) -> list[Any]:
        """The chunks of the oldest batch. There must be one."""
        chunks, about = self.queue.get()
        self.queue.meter.note_lag(self.version - about[_VERSION])
        for episode, chunk in chunks:
            if chunk.t_started != episode.handed_on:  # A replay buffer cannot join across a drop.
                episode.learner_id = uuid.uuid4().hex
            chunk.id_, episode.handed_on = episode.learner_id, chunk.t
        return [chunk.to_numpy() for _, chunk in chunks]
