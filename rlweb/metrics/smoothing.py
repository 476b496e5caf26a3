import numpy as np


def smoothed(y: np.ndarray, weight: float) -> np.ndarray:
    """Returns an exponential moving average with no pull toward zero at the start.

    Gaps stay gaps.
    """
    from scipy.signal import lfilter

    known = np.isfinite(y)
    result = y.astype(float)
    if weight and known.any():
        sums, weights = lfilter([1], [1, -weight], [y[known], np.ones(known.sum())])
        result[known] = sums / weights
    return result
