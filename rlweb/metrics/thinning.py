"""Fewer points for a chart, with every spike and gap still in sight."""

import numpy as np


def thin(y: np.ndarray, points: int) -> np.ndarray:
    """The positions to keep, in order: at most `points`, which is 5 or more.

    They are the first, the last, and each bucket's lowest, highest and first gap.
    """
    if len(y) <= points:
        return np.arange(len(y))
    finite = np.isfinite(y)
    per_bucket = 2 if finite.all() else 3
    width = -(-len(y) // ((points - 2) // per_bucket))
    starts = np.arange(0, len(y), width)

    def in_buckets(values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, len(starts) * width - len(y)), mode="edge").reshape(-1, width)

    kept = [
        [0, len(y) - 1],
        starts + in_buckets(np.where(finite, y, np.inf)).argmin(axis=1),
        starts + in_buckets(np.where(finite, y, -np.inf)).argmax(axis=1),
    ]
    if per_bucket == 3:
        gaps = in_buckets(~finite)
        kept.append((starts + gaps.argmax(axis=1))[gaps.any(axis=1)])
    return np.unique(np.concatenate(kept))
