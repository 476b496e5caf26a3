"""Mapping keys that are not text, in a spec that is stored and sent as JSON.

JSON has only text keys, so the integer key 1 is held as the text `!!int 1`, which is how YAML
names a type. `decode` restores such keys where a value is handed to the user's code or shown.
"""

import json
import re
from typing import Any

_TAGS = {int: "int", float: "float", bool: "bool", type(None): "null"}
_TAGGED = re.compile(r"!!(?:int|float|bool|null) (-?\d+(\.\d+)?(e[-+]\d+)?|true|false|null)")


def encode_key(key: object) -> str:
    tag = _TAGS.get(type(key))
    return f"!!{tag} {json.dumps(key)}" if tag else str(key)


def decode_key(key: object) -> Any:
    """Undoes `encode_key`. A key that it did not write is returned as it is."""
    if not (isinstance(key, str) and (tagged := _TAGGED.fullmatch(key))):
        return key
    try:
        value = json.loads(tagged[1])
    except ValueError:
        return key
    return value if encode_key(value) == key else key


def encode(data: object) -> Any:
    """Returns a copy of the data in which every key is text."""
    if isinstance(data, dict):
        return {encode_key(key): encode(value) for key, value in data.items()}
    return [encode(item) for item in data] if isinstance(data, list | tuple) else data


def decode(data: object) -> Any:
    """Returns a copy of the data in which every key has its own type."""
    if isinstance(data, dict):
        return {decode_key(key): decode(value) for key, value in data.items()}
    return [decode(item) for item in data] if isinstance(data, list) else data
