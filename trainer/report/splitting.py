"""Halves an event that is too large for a proxy to pass on."""

import json

_DIVISIBLE_FIELDS = {"log": "text", "episodes": "episodes", "histograms": "histograms"}
"""Gives the field that can be cut in two, for each kind of event that has one."""


def halves(line: bytes) -> list[bytes]:
    """Returns two events that together mean the same as this one, or none if it cannot be split."""
    event = json.loads(line)
    name = _DIVISIBLE_FIELDS.get(event["kind"])
    if name is None:
        return []
    whole = event[name]
    middle = len(whole) // 2
    if not middle:
        return []
    first, second = event | {name: whole[:middle]}, event | {name: whole[middle:]}
    return [json.dumps(half, ensure_ascii=False).encode() for half in (first, second)]
