"""Holds a spec's `config` against the allow-list, before RLlib sees any of it."""

from collections.abc import Iterator
from typing import Any

from trainer.spec import table
from trainer.spec.catalog import GROUPS, Setting, settings_of
from trainer.spec.kinds import MappingOf, ModuleName
from trainer.spec.problems import Problems, suggest

EVALUATION = "evaluation.evaluation_config"
PER_MODULE = "rl_module.algorithm_config_overrides_per_module"


def read_config(data: Any, algorithm: str, problems: Problems) -> dict[str, Any]:
    """The valid values, by path."""
    settings = settings_of(algorithm)
    values = {}
    for path, given in by_path(data, problems):
        if path not in settings:
            problems.error(path, _why_unknown(path, algorithm))
            continue
        try:
            values[path] = settings[path].kind.clean(given)
        except ValueError as error:
            problems.error(path, str(error))
        if settings[path].ignored:
            problems.warn(path, f"Has no effect. {settings[path].ignored}")
    if values.get(EVALUATION):
        values[EVALUATION] = _evaluation_overrides(values[EVALUATION], settings, problems)
    if values.get(PER_MODULE):
        values[PER_MODULE] = _module_overrides(values[PER_MODULE], settings, problems)
    return values


def by_path(data: Any, problems: Problems) -> Iterator[tuple[str, Any]]:
    if not isinstance(data, dict):
        problems.error("config", "Expected sections, such as {training: {lr: 0.001}}.")
        return
    for section, arguments in data.items():
        if section in table.SECTIONS:
            yield from _entries(section, arguments, problems)
        else:
            known = f"The sections are {', '.join(table.SECTIONS)}."
            problems.error(section, f"No such section.{suggest(section, table.SECTIONS)} {known}")


def _entries(parent: str, arguments: Any, problems: Problems) -> Iterator[tuple[str, Any]]:
    if arguments is not None and not isinstance(arguments, dict):
        problems.error(parent, "Expected settings with their values.")
        return
    for name, value in (arguments or {}).items():
        path = f"{parent}.{name}"
        if path in GROUPS:
            yield from _entries(path, value, problems)
        else:
            yield path, value


def _why_unknown(path: str, algorithm: str) -> str:
    if path in table.REFUSED:
        return f"Not on offer. {table.REFUSED[path]}"
    parent, _, name = path.rpartition(".")
    places = [each.rpartition(".") for each in settings_of(algorithm)]
    for other_parent, _, other_name in places:
        if other_name == name:
            return f"It belongs in {other_parent}."
    siblings = [other_name for other_parent, _, other_name in places if other_parent == parent]
    return f"{algorithm} has no such setting.{suggest(name, siblings)}"


def _overrides(
    given: dict[str, Any], allowed: list[Setting], path: str, problems: Problems
) -> dict[str, Any]:
    """RLlib applies these by `update_from_dict`, which takes any key, and imports some values."""
    by_name = {each.name: each for each in allowed if not each.ignored and "." not in each.name}
    values = {}
    for name, value in given.items():
        if name not in by_name:
            problems.error(path, f"{name} cannot be set here.{suggest(name, by_name)}")
            continue
        try:
            values[name] = by_name[name].kind.clean(value)
        except ValueError as error:
            problems.error(path, f"{name}: {error}")
    return values


def _evaluation_overrides(
    given: dict[str, Any], settings: dict[str, Setting], problems: Problems
) -> dict[str, Any]:
    allowed = [
        each
        for each in settings.values()
        if each.section in ("environment", "env_runners") and each.name != "env"
    ]
    overwritten = {
        "num_env_runners": "evaluation_num_env_runners",
        "batch_mode": "evaluation_duration_unit",
        "rollout_fragment_length": "evaluation_duration",
    }
    for name in overwritten.keys() & given.keys():
        problems.warn(EVALUATION, f"{name} has no effect here: {overwritten[name]} decides it.")
    return _overrides(given, allowed, EVALUATION, problems)


def _module_overrides(
    given: dict[str, Any], settings: dict[str, Setting], problems: Problems
) -> dict[str, Any]:
    allowed = [each for each in settings.values() if each.section == "training"]
    try:
        modules = MappingOf(item=MappingOf(), key=ModuleName()).clean(given)
    except ValueError as error:
        problems.error(PER_MODULE, str(error))
        return {}
    return {name: _overrides(each, allowed, PER_MODULE, problems) for name, each in modules.items()}
