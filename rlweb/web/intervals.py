"""The confidence interval of a win rate."""

import math

_Z = 1.959964


def wilson_interval(rate: float, games: int) -> tuple[float, float]:
    """Returns Wilson's interval at 95%, which holds for few games and at a rate of 0 or 1."""
    shrink = _Z**2 / games
    spread = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4)
    low, high = ((rate + shrink / 2 + sign * spread) / (1 + shrink) for sign in (-1, 1))
    return (low if rate > 0 else 0.0), (high if rate < 1 else 1.0)
