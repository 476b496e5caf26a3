"""Keeps some of the clients' observations, on which an export is checked."""

from typing import Any

import numpy as np
import tree

from trainer.external.episodes import Episode

OBSERVATIONS, BYTES = 500, 8 * 2**20
_PER_EPISODE = 100


class ObservationSamples:
    """`earlier` is what `for_checkpoint` gave for the checkpoint that the job starts from."""

    def __init__(self, earlier: dict[str, Any]) -> None:
        self._earlier = earlier.get("episodes", [])
        self._has_masks = earlier.get("has_masks", False)
        self._episodes: list[list[tuple[object, np.ndarray | None]]] = []
        self._round = self._count = self._bytes = 0

    @property
    def _is_full(self) -> bool:
        return self._count >= OBSERVATIONS or self._bytes >= BYTES

    def add(self, episode: Episode, observation: object, mask: np.ndarray | None) -> None:
        """Keeps the observation if there is room, and all before it in its episode are kept.

        A recurrent network can be checked only from the start of an episode.
        """
        self._has_masks |= mask is not None
        if episode.chunk is None and not self._is_full:
            episode.samples, episode.sample_round = [], self._round
            self._episodes.append(episode.samples)
        if episode.samples is None:
            return
        if (
            self._is_full
            or episode.sample_round != self._round
            or len(episode.samples) == _PER_EPISODE
        ):
            episode.samples = None
        else:
            episode.samples.append((observation, mask))
            self._count += 1
            self._bytes += sum(leaf.nbytes for leaf in tree.flatten(observation))

    def for_checkpoint(self) -> dict[str, Any]:
        """Returns the observations for a checkpoint.

        A full set is then gathered anew, so that the next checkpoint's are recent.
        """
        if self._is_full or self._count > sum(map(len, self._earlier)):
            self._earlier = [list(samples) for samples in self._episodes]
        if self._is_full:
            self._episodes, self._count, self._bytes = [], 0, 0
            self._round += 1
        return {"episodes": self._earlier, "has_masks": self._has_masks}
