"""Fewer points for a chart, with every spike and gap still in sight."""

import math

import numpy as np


def thin(y: np.ndarray, points: int) -> np.ndarray:
    """Returns the positions to keep, in order: at most `points`, which is 5 or more.

    They are the first, the last, and each bucket's lowest, highest and first gap.
    """
    if len(y) <= points:
        return np.arange(len(y))
    finite = np.isfinite(y)
    has_gaps = not finite.all()
    buckets = (points - 2) // (3 if has_gaps else 2)
    width = math.ceil(len(y) / buckets)
    starts = np.arange(0, len(y), width)

    def in_buckets(values: np.ndarray) -> np.ndarray:
        padding = values[-1:].repeat(len(starts) * width - len(y))
        return np.concatenate([values, padding]).reshape(-1, width)

    kept = np.zeros(len(y), bool)
    kept[[0, -1]] = True
    lows = highs = in_buckets(y)
    if has_gaps:
        gaps = in_buckets(~finite)
        lows, highs = np.where(gaps, np.inf, lows), np.where(gaps, -np.inf, highs)
        kept[(starts + gaps.argmax(axis=1))[gaps.any(axis=1)]] = True
    kept[starts + lows.argmin(axis=1)] = kept[starts + highs.argmax(axis=1)] = True
    return np.flatnonzero(kept)
