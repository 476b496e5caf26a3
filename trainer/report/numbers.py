"""The numbers in a nested result or info."""

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from trainer.report.events import MAX_INFO


def flatten_numbers(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten_numbers(value, f"{prefix}{key}/")
        elif _is_a_number(value):
            yield f"{prefix}{key}"[:500], float(value)


def _is_a_number(value: Any) -> bool:
    if getattr(value, "shape", None) == ():
        value = value.item()
    return isinstance(value, numbers.Real) and not (
        isinstance(value, int) and value.bit_length() > 1000
    )


def numbers_in(info: Any) -> dict[str, float]:
    """The first finite ones. True is 1."""
    if not (info and isinstance(info, Mapping)):
        return {}
    finite = (
        (name[:200], each) for name, each in flatten_numbers(info) if name and math.isfinite(each)
    )
    return dict(itertools.islice(finite, MAX_INFO))
