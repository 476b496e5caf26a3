"""One module's steps in a replay buffer, as arrays with a row for each observation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from trainer.fast import columns
from trainer.fast.replay.priorities import BLOCK, Priorities

_NONE = -1
_SMALLEST_PRIORITY = 1e-12
_MOST_DRAWS = 1 << 16
_SPARSE = 16
"""With fewer than one in so many rows in use, to list those is quicker than to hit them."""


class _Column:
    """The arrays of a column, which are several if its values are nested."""

    def __init__(self, model: Any) -> None:
        self.form = tree.map_structure(lambda _: None, model)
        self.leaves = [
            np.zeros((0, *leaf.shape[1:]), columns.learners_dtype(leaf))
            for leaf in columns.leaves_of(model)
        ]

    def __getitem__(self, rows: np.ndarray) -> Any:
        return columns.nested_like(self.form, [leaf.take(rows, axis=0) for leaf in self.leaves])

    def __setitem__(self, rows: np.ndarray, values: Any) -> None:
        for index, part in enumerate(columns.leaves_of(values)):
            leaf = self.leaves[index]
            if leaf.dtype != part.dtype and not np.can_cast(part.dtype, leaf.dtype, "same_kind"):
                # An environment's first observations may be whole numbers by chance.
                leaf = self.leaves[index] = leaf.astype(columns.learners_dtype(part))
            leaf[rows] = part


@dataclass(frozen=True)
class Draw:
    """The transitions of one batch."""

    rows: np.ndarray
    batch: dict[str, Any]
    resamples: int


class Steps:
    """Each row points to the row of its next observation, so no observation is stored twice."""

    def __init__(self, observations: Any, actions: Any, alpha: float | None) -> None:
        """Takes only the shapes of the given arrays. With no alpha, all rows are equally likely."""
        self.observations, self.actions = _Column(observations), _Column(actions)
        self.rewards = np.zeros(0)
        self.next = np.zeros(0, np.int64)
        self.episode = np.zeros(0, np.int64)
        """The number of the episode that the row belongs to."""
        self.terminated, self.truncated = np.zeros(0, bool), np.zeros(0, bool)
        """Whether the episode ended with the row's observation."""
        self.count = 0
        """How many rows have a next one."""
        self.alpha, self.max_priority = alpha, 1.0
        self.priorities = Priorities()
        self.free: list[int] = []
        """The unused rows, with the next to be used at the end."""

    def add(self, episode: SingleAgentEpisode, rows: list[int], number: int) -> None:
        """Stores a chunk, and extends `rows`, which are those of its episode's earlier chunks."""
        length = len(episode)
        if length:
            rows += self._take_rows(length if rows else length + 1)
            own = np.array(rows[-length - 1 :])
            steps = own[:-1]
            self.observations[own] = columns.steps_in(episode.observations)
            self.actions[steps] = columns.steps_in(episode.actions)
            self.rewards[steps] = columns.steps_in(episode.rewards)
            self.next[steps] = own[1:]
            self.episode[steps] = number
            self.count += length
            if self.alpha is not None:
                self.priorities.set(steps, self.max_priority**self.alpha)
        if rows and episode.is_done:
            self.terminated[rows[-1]] = episode.is_terminated
            self.truncated[rows[-1]] = episode.is_truncated

    def remove(self, rows: list[int]) -> None:
        own = np.array(rows)
        self.next[own] = _NONE
        self.terminated[own] = self.truncated[own] = False
        self.count -= len(rows) - 1
        if self.alpha is not None:
            self.priorities.set(own, 0)
        self.free += reversed(rows)
        if not self.count:  # In self-play, module after module stops being played.
            self._resize(0)
            self.priorities, self.free = Priorities(), []

    def _take_rows(self, count: int) -> list[int]:
        if count > len(self.free):
            size = len(self.next)
            self.grow(size + (max(count, size // 8) // BLOCK + 1) * BLOCK)
        rows = self.free[: -count - 1 : -1]
        del self.free[-count:]
        return rows

    def arrays(self) -> list[np.ndarray]:
        own = [self.rewards, self.next, self.episode, self.terminated, self.truncated]
        return [*own, *self.observations.leaves, *self.actions.leaves]

    def grow(self, size: int) -> None:
        before = len(self.next)
        self._resize(size)
        self.next[before:] = _NONE
        if self.alpha is not None:
            self.priorities.grow(size)
        self.free[:0] = range(size - 1, before - 1, -1)

    def _resize(self, size: int) -> None:
        """Resizes each array where it lies, so that a buffer of images is never held twice."""
        for array in self.arrays():
            array.resize((size, *array.shape[1:]), refcheck=False)

    def update_priorities(self, rows: np.ndarray, td_errors: np.ndarray) -> None:
        assert self.alpha is not None
        # A loss that has become NaN must not make all later draws fail.
        priorities = np.fmax(td_errors.astype(np.float64), _SMALLEST_PRIORITY)
        self.priorities.set(rows, priorities**self.alpha)
        self.max_priority = max(self.max_priority, priorities.max())

    def draw(
        self,
        rng: np.random.Generator,
        size: int,
        n_step: int | tuple[int, int],
        gamma: float,
        beta: float,
        *,
        shortens: bool,
    ) -> Draw:
        """Draws a batch. A row with too few steps after it is drawn again, unless it `shortens`."""
        rows, lengths, resamples = np.zeros(0, np.int64), np.zeros(0, np.int64), 0
        count, in_vain = size + size // 4 + 4, 0
        while len(rows) < size:
            drawn = self._draw_rows(rng, count)
            drawn = drawn[self.next[drawn] != _NONE]
            if isinstance(n_step, tuple | list):
                wanted = rng.integers(n_step[0], n_step[1], len(drawn))
            else:
                wanted = np.full(len(drawn), n_step)
            if n_step != 1:
                available = self._steps_after(drawn, wanted)
                kept = np.flatnonzero(shortens | (available == wanted))[: size - len(rows)]
                seen = kept[-1] + 1 if len(kept) == size - len(rows) else len(drawn)
                resamples += int(seen) - len(kept)
                drawn, wanted = drawn[kept], available[kept]
            rows, lengths = np.concatenate([rows, drawn]), np.concatenate([lengths, wanted])
            in_vain = 0 if len(drawn) else in_vain + 1
            if in_vain == 30:
                raise ValueError(f"No episode in the replay buffer has n_step={n_step} steps.")
            count = min(count * 2, _MOST_DRAWS)
        rows = rows[:size]
        return Draw(rows, self.transitions(rows, lengths[:size], gamma, beta), resamples)

    def _draw_rows(self, rng: np.random.Generator, count: int) -> np.ndarray:
        fractions = rng.random(count)
        if self.alpha is not None:
            return self.priorities.draw(fractions)
        if self.count * _SPARSE >= len(self.next):
            return (fractions * len(self.next)).astype(np.int64)
        return np.flatnonzero(self.next != _NONE)[(fractions * self.count).astype(np.int64)]

    def _steps_after(self, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Returns how many of the wanted steps each row's episode has, from that row on."""
        available, row = np.zeros(len(rows), np.int64), rows
        for _ in range(wanted.max(initial=0)):
            after = self.next[row]
            available += after != _NONE
            row = np.where(after != _NONE, after, row)
        return np.minimum(available, wanted)

    def transitions(
        self, rows: np.ndarray, lengths: np.ndarray, gamma: float, beta: float
    ) -> dict[str, Any]:
        """Returns the columns of the transitions that begin at the rows and have those lengths."""
        returns, ends = self.rewards[rows], self.next[rows]
        for step in range(1, lengths.max()):
            goes_on = lengths > step
            returns += np.where(goes_on, gamma**step * self.rewards[ends], 0)
            ends = np.where(goes_on, self.next[ends], ends)
        is_uniform = self.alpha is None
        return {
            Columns.OBS: self.observations[rows],
            Columns.NEXT_OBS: self.observations[ends],
            Columns.ACTIONS: self.actions[rows],
            Columns.REWARDS: returns,
            Columns.TERMINATEDS: self.terminated[ends],
            Columns.TRUNCATEDS: self.truncated[ends],
            "weights": np.ones(len(rows)) if is_uniform else self.priorities.weights(rows, beta),
            "n_step": lengths,
        }
