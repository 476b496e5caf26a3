"""Seeds that are made from a run's seed, one for each stream of random numbers."""

import random

_LIMIT = 2**31 - 2**20
"""A simulator may take only a signed 32-bit seed, and a vector adds each environment's index."""


def derive(seed: int, *purpose: object) -> int:
    """Returns a seed that is unrelated to that of any other seed or purpose.

    Adding an offset will not do: one run's second runner would be the next run's first.
    """
    return random.Random("/".join(map(str, (seed, *purpose)))).randrange(_LIMIT)
