"""Sums up a series of numbers as a histogram."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trainer.media.logged import Unstorable
from trainer.report.events import MAX_BINS, MAX_HISTOGRAM_VALUES, Histogram

BINS = 40
_PERCENTILES = (0, 5, 25, 50, 75, 95, 100)


def of_values(values: np.ndarray) -> Histogram:
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise Unstorable("None of its numbers is finite.")
    low, high = float(finite.min()), float(finite.max())
    if high - low < BINS and abs(high) < 2**50 and np.array_equal(finite, finite.round()):
        edges = np.arange(low - 0.5, high + 1)  # Each whole number, such as an action, has a bin.
    else:
        edges = np.linspace(low, high, BINS + 1 if high > low else 2)
    return Histogram(
        edges=edges.tolist(),
        counts=np.histogram(finite, edges)[0].tolist(),
        percentiles=list(zip(_PERCENTILES, np.percentile(finite, _PERCENTILES), strict=True)),
        mean=finite.mean(),
        not_finite=values.size - finite.size,
        values=finite.tolist() if finite.size <= MAX_HISTOGRAM_VALUES else [],
    )


def of_bins(counts: Any, edges: Any) -> Histogram:
    if len(counts) > MAX_BINS:
        raise Unstorable(f"It has {len(counts):,} bins, and the limit is {MAX_BINS}.")
    return Histogram(edges=list(map(float, edges)), counts=list(map(float, counts)))


def are_bins(value: object) -> bool:
    """Returns whether this is the pair that `np.histogram` gives."""
    if not (isinstance(value, tuple) and len(value) == 2):
        return False
    if not all(isinstance(part, np.ndarray) and part.ndim == 1 for part in value):
        return False
    counts, edges = value
    return 0 < len(counts) == len(edges) - 1 and (counts >= 0).all() and (np.diff(edges) > 0).all()


def of_percentiles(found: Mapping[Any, Any]) -> Histogram | None:
    """Returns None if nothing was logged, for which RLlib gives None as each percentile."""
    pairs = [(float(rank), float(value)) for rank, value in found.items() if value is not None]
    finite = sorted(pair for pair in pairs if np.isfinite(pair[1]))
    return Histogram(percentiles=finite) if finite else None
