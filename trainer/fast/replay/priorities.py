"""The priorities of a replay buffer's rows, from which a whole batch is drawn at once."""

import numpy as np

BLOCK = 64
"""Sums are kept by block of rows. A tree would need a NumPy call for each of its levels."""


class Priorities:
    """Holds each row's priority to the power of alpha. A row that cannot be drawn has 0."""

    def __init__(self) -> None:
        self.values = np.zeros(0)
        self._sums, self._minima = np.zeros(0), np.zeros(0)
        self._changed: list[np.ndarray] = []

    def grow(self, rows: int) -> None:
        """Makes room for that many rows, which is a multiple of BLOCK."""
        self.values = np.concatenate([self.values, np.zeros(rows - len(self.values))])
        self._sums, self._minima = np.zeros(rows // BLOCK), np.zeros(rows // BLOCK)
        self._changed = [np.arange(0, rows, BLOCK)]

    def set(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        self.values[rows] = values
        self._changed.append(rows)
        if len(self._changed) > 1000:  # Nothing is drawn in the warm-up, or for a frozen module.
            self._add_up()

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        """Returns the rows that lie at those fractions of the sum of all priorities."""
        self._add_up()
        ends = self._sums.cumsum()
        points = fractions * ends[-1]
        blocks = np.minimum(ends.searchsorted(points, side="right"), len(ends) - 1)
        points -= ends[blocks] - self._sums[blocks]
        passed = self.values.reshape(-1, BLOCK)[blocks].cumsum(axis=1) > points[:, None]
        return blocks * BLOCK + passed.argmax(axis=1)

    def weights(self, rows: np.ndarray, beta: float) -> np.ndarray:
        """Returns the importance weights, of which the largest in the buffer is 1."""
        self._add_up()
        return (self.values[rows] / self._minima.min()) ** -beta

    def _add_up(self) -> None:
        if self._changed:
            blocks = np.concatenate(self._changed) // BLOCK
            if len(blocks) > len(self._sums) // 4:
                blocks = np.flatnonzero(np.bincount(blocks))
            values = self.values.reshape(-1, BLOCK)[blocks]
            self._sums[blocks] = values.sum(axis=1)
            values[values == 0] = np.inf
            self._minima[blocks] = values.min(axis=1)
            self._changed = []
