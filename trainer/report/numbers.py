"""Finds the numbers in a nested result or info."""

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from trainer.report.events import MAX_INFO

_MAX_INT_BITS = 1000
"""A much longer integer overflows a float."""


def flatten_numbers(tree: Mapping[Any, object], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yields each number at any depth, with its path, such as `env_runners/episode_len_mean`."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten_numbers(value, f"{prefix}{key}/")
        elif (number := _as_float(value)) is not None:
            yield f"{prefix}{key}"[:500], number


def _as_float(value: Any) -> float | None:
    if getattr(value, "shape", None) == ():  # It is a scalar of NumPy or torch.
        value = value.item()
    if isinstance(value, int) and value.bit_length() > _MAX_INT_BITS:
        return None
    return float(value) if isinstance(value, numbers.Real) else None


def numbers_in(info: object) -> dict[str, float]:
    """Returns the first MAX_INFO finite numbers in an environment's info. True counts as 1."""
    if not (isinstance(info, Mapping) and info):
        return {}
    finite = (
        (name[:200], value)
        for name, value in flatten_numbers(info)
        if name and math.isfinite(value)
    )
    return dict(itertools.islice(finite, MAX_INFO))
