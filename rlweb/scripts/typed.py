"""A script's arguments and overrides, as they are typed on a command line or in a form."""

import shlex
from collections.abc import Mapping
from typing import Any

from trainer.spec import yaml_io
from trainer.spec.blocks.fast_path import FAST_PATH
from trainer.spec.fields.field_overrides import SECTIONS
from trainer.spec.paths import values_of


def read_arguments(text: str) -> list[str]:
    """Splits a command line as a shell would, and expands nothing. Raises ValueError."""
    try:
        return shlex.split(text.replace("\r\n", "\n").replace("\\\n", ""))
    except ValueError as error:
        raise ValueError(f"{error}. Write them as you would in a shell.") from None


def read_override(text: str, *, with_stop: bool = False) -> tuple[str, Any]:
    """Returns the path and the value in `training.lr=0.002`. Raises ValueError."""
    path, has_value, value = (part.strip() for part in text.partition("="))
    section, _, name = path.partition(".")
    if section == "stop" and not with_stop:
        raise ValueError(f"A script ends by itself. {path} needs --config-only.")
    is_setting = path == FAST_PATH or (section in (*SECTIONS, "stop", "diagnosis") and name)
    if not (has_value and is_setting):
        raise ValueError(f"Expected SECTION.NAME=VALUE, as in training.lr=0.002: {text[:200]}")
    try:
        return path, yaml_io.read_field(value, path)
    except yaml_io.Unreadable as error:
        raise ValueError(f"{path}: {error}") from None


def read_overrides(text: str) -> dict[str, Any]:
    """Returns the values by path, from one override on each line. Raises ValueError."""
    values: dict[str, Any] = {}
    for path, value in (read_override(line) for line in text.split("\n") if line.strip()):
        if path in values:
            raise ValueError(f"{path} is given twice.")
        values[path] = value
    return values


def write_overrides(spec: Mapping[str, Any]) -> str:
    values = values_of({key: spec.get(key) for key in ("config", "diagnosis")})
    return "\n".join(f"{path}={yaml_io.write_inline(value)}" for path, value in values.items())
