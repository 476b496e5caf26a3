"""Reads the spec that is to be launched: from a dict, a file or a preset, with changes.

`trainer.spec.paths` would need Gymnasium, which the light distribution does not bring.
"""

import copy
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from trainer import keys
from trainer.client.errors import Error
from trainer.client.server import Server
from trainer.spec import yaml_io
from trainer.spec.fields.field_overrides import SECTIONS
from trainer.spec.problems import suggest


def read(
    server: Server, given: Mapping[str, Any] | str | PathLike[str], changes: Mapping[str, Any]
) -> dict[str, Any]:
    if isinstance(given, Mapping):
        spec = dict(given)
    elif isinstance(given, str) and not given.endswith((".yaml", ".yml", ".json")):
        spec = preset(server, given)
    else:
        spec = _from_file(Path(given).expanduser())
    return changed(spec, changes)


def preset(server: Server, name: str) -> dict[str, Any]:
    """Returns a saved preset by its name, or else a built-in one by its file's name or its own."""
    saved = list(server.each("presets"))
    found = [one for one in saved if one["name"] == name]
    if len(found) > 1:
        projects = ", ".join(one["project"] for one in found)
        raise Error(f"Each of {projects} has a preset {name}. Rename one, or download its YAML.")
    built_in = [] if found else server.call("GET", "presets/built-in")["presets"]
    found += [one for one in built_in if name in (one["name"], one["spec"]["name"])]
    if not found:
        names = [one["name"] for one in (*saved, *built_in)]
        hint = suggest(name, names) or f" There are {', '.join(names[:40])}."
        raise Error(f"There is no preset {name[:100]}.{hint}")
    return keys.decode(found[0]["spec"])


def _from_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            spec = yaml_io.read(file.read(yaml_io.MAX_BYTES + 1))
    except yaml_io.Unreadable as error:
        raise Error(f"Cannot read {path}. {error}") from None
    if not isinstance(spec, dict):
        raise Error(f"{path} holds no spec. Expected keys such as algorithm and config.")
    return keys.decode(spec)


def changed(spec: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy with a value put at each path, or taken out for None."""
    result = copy.deepcopy(dict(spec))
    for path, value in changes.items():
        names = path.split(".")
        _put(result, ["config", *names] if names[0] in SECTIONS else names, copy.deepcopy(value))
    return result


def _put(spec: dict[str, Any], names: list[str], value: object) -> None:
    if names[0] == "config" and len(names) < 3 and isinstance(value, Mapping):
        for name, inner in value.items():  # The other settings of a section stay.
            _put(spec, [*names, name], inner)
        return
    level = spec
    for name in names[:-1]:
        if not isinstance(level.get(name), dict):
            if value is None:
                return
            level[name] = {}
        level = level[name]
    if value is None:
        level.pop(names[-1], None)
    else:
        level[names[-1]] = value
