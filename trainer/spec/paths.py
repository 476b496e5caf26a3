"""A spec's values by path, such as `training.lr` or `stop.return`, valid or not."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from trainer.spec import yaml_io
from trainer.spec.blocks.registry import BLOCK_SETTINGS
from trainer.spec.fields import field_overrides, renames
from trainer.spec.fields.catalog import GROUPS
from trainer.spec.problems import Changes, Problems, suggest

_BLOCK_PARENTS = {path.rpartition(".")[0] for path in BLOCK_SETTINGS}
"""The keys beside `config` that also hold settings, such as `stop` and `stop.metric`."""


def config_values(config: object, problems: Problems) -> Iterator[tuple[str, Any]]:
    if not isinstance(config, dict):
        problems.error("config", "Expected sections, such as {training: {lr: 0.001}}.")
        return
    for section, arguments in config.items():
        if section in field_overrides.SECTIONS:
            yield from values_under(section, arguments, problems)
        elif section in renames.SECTIONS:
            problems.error(section, f"RLlib now calls this section {renames.SECTIONS[section]}.")
        else:
            hint = (
                suggest(section, field_overrides.SECTIONS)
                or " Each setting goes inside its section."
            )
            problems.error(section, f"No such section.{hint}")


def values_under(parent: str, arguments: object, problems: Problems) -> Iterator[tuple[str, Any]]:
    if arguments is not None and not isinstance(arguments, dict):
        problems.error(parent, "Expected settings with their values.")
        return
    for name, value in (arguments or {}).items():
        path = f"{parent}.{name}"
        if path in GROUPS or path in _BLOCK_PARENTS:
            yield from values_under(path, value, problems)
        else:
            yield path, value


def values_of(data: Mapping[str, Any], problems: Problems | None = None) -> dict[str, Any]:
    problems = problems or Problems()
    values: dict[str, Any] = {}
    for key, value in data.items():
        if key == "config":
            values.update(config_values(value or {}, problems))
        elif key in _BLOCK_PARENTS:
            values.update(values_under(key, value, problems))
        else:
            values[key] = value
    return values


def changed(data: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    result = copy.deepcopy(dict(data))
    for path, value in changes.items():
        _put(result, _keys_to(path), value, remove=value is None)
    return result


def spec_from(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the nested spec for values by path. It is the reverse of `values_of`."""
    data: dict[str, Any] = {}
    for path, value in values.items():
        _put(data, _keys_to(path), value, remove=False)
    return data


def _keys_to(path: str) -> list[str]:
    parent = max(
        (group for group in (*GROUPS, *_BLOCK_PARENTS) if path.startswith(group + ".")), default=""
    )
    keys = path.split(".", parent.count(".") + 1)
    return ["config", *keys] if keys[0] in field_overrides.SECTIONS else keys


def _put(level: dict[str, Any], keys: list[str], value: object, *, remove: bool) -> None:
    key, *rest = keys
    if rest:
        if not isinstance(level.get(key), dict):
            level[key] = {}
        _put(level[key], rest, value, remove=remove)
    else:
        level[key] = value
    if remove and not (rest and level[key]):
        del level[key]


def describe(changes: Changes) -> str:
    """Returns the changes as an instruction, such as "Set num_env_runners to 1"."""
    names = {path: path.removeprefix("stop.").split(".", 1)[-1] for path in changes}
    new = {names[path]: value for path, value in changes.items() if value is not None}
    settings = [f"{name} to {yaml_io.write_inline(value)}" for name, value in new.items()]
    removed = [names[path] for path, value in changes.items() if value is None]
    orders = [f"set {', '.join(settings)}"] if settings else []
    if removed:
        orders.append(f"remove {', '.join(removed)}")
    text = " and ".join(orders)
    return text[:1].upper() + text[1:]
