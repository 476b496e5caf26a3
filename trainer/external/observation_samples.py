"""Keeps some of the clients' observations, on which an export is checked."""

from typing import Any

import tree

from trainer.external.episodes import Episode

OBSERVATIONS, BYTES = 500, 8 * 2**20
_PER_EPISODE = 100


class Keeper:
    def __init__(self, earlier: dict[str, Any]) -> None:
        self._earlier = earlier.get("episodes", [])
        self._has_masks = earlier.get("has_masks", False)
        self._episodes: list[list[Any]] = []
        self._round = self._count = self._bytes = 0

    @property
    def _is_full(self) -> bool:
        return self._count >= OBSERVATIONS or self._bytes >= BYTES

    def see(self, episode: Episode, observation: Any, mask: Any) -> None:
        """Only the first steps of an episode are of use, since a network may have a memory."""
        self._has_masks |= mask is not None
        if episode.chunk is None and not self._is_full:
            episode.kept, episode.kept_in = [], self._round
            self._episodes.append(episode.kept)
        if episode.kept is None:
            return
        if self._is_full or episode.kept_in != self._round or len(episode.kept) == _PER_EPISODE:
            episode.kept = None
        else:
            episode.kept.append((observation, mask))
            self._count += 1
            self._bytes += sum(each.nbytes for each in tree.flatten(observation))

    def hand_over(self) -> dict[str, Any]:
        """For a checkpoint. A full set is then gathered anew, so that the next one's are recent."""
        if self._is_full or self._count > sum(map(len, self._earlier)):
            self._earlier = [list(each) for each in self._episodes]
        if self._is_full:
            self._episodes, self._count, self._bytes = [], 0, 0
            self._round += 1
        return {"episodes": self._earlier, "has_masks": self._has_masks}
