"""A space as a spec gives it, such as `{type: Discrete, n: 2}`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainer.envs import spaces
from trainer.spec import yaml_io
from trainer.spec.fields.value_types import Choice, Kind, MappingOf, Number
from trainer.spec.problems import suggest

MOST_NUMBERS = 1_000_000
"""In one element, with a Discrete one as a one-hot vector."""

_KEYS = {
    "Box": ("shape", "low", "high", "dtype"),
    "Discrete": ("n",),
    "MultiDiscrete": ("nvec",),
    "Dict": ("spaces",),
}
_DTYPE = Choice(("float32", "float64", "uint8", "int8", "int16", "int32", "int64"))
_SIZE = Number(1, MOST_NUMBERS, whole=True)
_EXAMPLE = "{type: Box, low: -1, high: 1, shape: [2]} or {type: Discrete, n: 2}"


@dataclass(frozen=True)
class Space(Kind):
    wanted = f"a space, such as {_EXAMPLE}"

    def clean(self, value: object) -> dict[str, Any]:
        data, size = _read(value)
        if size > MOST_NUMBERS:
            raise ValueError(f"It holds {size:,} numbers, and the limit is {MOST_NUMBERS:,}.")
        return data


def _read(value: object) -> tuple[dict[str, Any], int]:
    """Returns a space's checked description, and how many numbers the space holds."""
    try:
        given = MappingOf().clean(value)
        kind = given.pop("type")
    except (ValueError, KeyError):
        raise Space().refuse(value) from None
    kind = Choice(tuple(_KEYS)).clean(kind)
    needed, *_ = keys = _KEYS[kind]
    for key in (key for key in given if key not in keys):
        raise ValueError(f"A {kind} has {', '.join(keys)}, and no {key}.{suggest(key, keys)}")
    if given.get(needed) in (None, [], {}):
        raise ValueError(f"A {kind} needs its {needed}.")
    if kind == "Dict":
        parts = {name: _part(name, part) for name, part in MappingOf().clean(given[needed]).items()}
        found = {name: data for name, (data, _) in parts.items()}
        return {"type": kind, needed: found}, sum(size for _, size in parts.values())
    listed = given[needed] if isinstance(given[needed], list) and needed != "n" else [given[needed]]
    try:
        sizes = [int(_SIZE.clean(size)) for size in listed]
    except ValueError as error:
        raise ValueError(f"{needed}: {error}") from None
    data = {"type": kind, needed: sizes[0] if needed == "n" else sizes}
    if kind != "Box" or math.prod(sizes) > MOST_NUMBERS:
        return data, math.prod(sizes) if kind == "Box" else sum(sizes)
    return _with_bounds(data, given), math.prod(sizes)


def _part(name: str, value: object) -> tuple[dict[str, Any], int]:
    try:
        return _read(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _with_bounds(data: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    bounds: dict[str, Any] = {
        side: _bound(given[side], side) for side in ("low", "high") if side in given
    }
    data = {"type": "Box", **bounds, **data}
    if "dtype" in given:
        data["dtype"] = _DTYPE.clean(given["dtype"])
    try:
        with np.errstate(over="raise"):
            spaces.from_data(data)
    except (ValueError, TypeError, ArithmeticError) as error:
        box = f"the shape {data['shape']} and {data.get('dtype', 'float32')}"
        raise ValueError(f"These bounds do not suit {box}: {str(error)[:200]}") from None
    return data


def _bound(value: object, side: str) -> Any:
    """Returns a Box's checked bound, with None for infinity."""
    if isinstance(value, list):
        return [_bound(item, side) for item in value]
    open_end = "-inf" if side == "low" else "inf"
    text = value if isinstance(value, str) else yaml_io.write_inline(value)
    if value is None or text.lower().replace(".", "").lstrip("+") in (open_end, open_end + "inity"):
        return None
    try:
        return Number().clean(value)
    except ValueError as error:
        raise ValueError(f"{side}: {error}") from None
