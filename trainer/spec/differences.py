"""Where two specs differ, in what RLlib would be given."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trainer import keys
from trainer.spec import yaml_io
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.blocks import code, fast_path
from trainer.spec.blocks.registry import RUN_BLOCKS
from trainer.spec.fields.catalog import settings_of
from trainer.spec.model import Spec

_ABSENT = object()


@dataclass(frozen=True)
class Side:
    text: str
    """Empty if that spec has no such value."""
    is_default: bool


@dataclass(frozen=True)
class Difference:
    path: str
    sides: tuple[Side, Side]


def differences(one: Spec, other: Spec) -> list[Difference]:
    """Returns the values in which two specs differ.

    A value that only repeats the default is no difference, but unlike defaults are.
    """
    given = [dict(leaves(spec.values | spec.built_code, typed_keys=True)) for spec in (one, other)]
    defaults = [defaults_of(spec) for spec in (one, other)]
    paths = dict.fromkeys([*given[0], *given[1], *(p for p in defaults[0] if p in defaults[1])])
    found = []
    for path in (path for path in paths if path != "name"):
        a, b = ((d | g).get(path, _ABSENT) for g, d in zip(given, defaults, strict=True))
        if a != b:
            sides = (_side(a, path not in given[0]), _side(b, path not in given[1]))
            found.append(Difference(path, sides))
    return sorted(found, key=lambda difference: all(side.is_default for side in difference.sides))


def defaults_of(spec: Spec) -> dict[str, Any]:
    settings = dict(settings_of(spec.algorithm))
    for block in RUN_BLOCKS:
        if block.has_defaults(spec):
            settings.update(block.settings)
    settings[code.REQUIREMENTS] = code.SETTINGS[code.REQUIREMENTS]
    settings[fast_path.FAST_PATH] = fast_path.SETTING
    defaults = {path: setting.default for path, setting in settings.items() if not setting.ignored}
    with suppress(TypeError):  # An imported run's sizes need not be numbers.
        defaults |= {path: spec.effective(path) for path in (BATCH, PER_LEARNER)}
    return dict(leaves(defaults))


def leaves(
    values: dict[str, Any], prefix: str = "", *, typed_keys: bool = False
) -> Iterator[tuple[str, Any]]:
    """Yields the values by path. Only with `typed_keys` do the keys 1 and "1" differ in a path."""
    for key, value in values.items():
        path = f"{prefix}{key if typed_keys else keys.decode_key(key)}"
        if isinstance(value, dict):
            yield from leaves(value, f"{path}.", typed_keys=typed_keys)
        else:
            yield path, value


def _side(value: object, is_default: bool) -> Side:
    return Side("" if value is _ABSENT else yaml_io.write_inline(value), is_default)
