"""Holds a spec's settings against the allow-list, before RLlib sees any of them."""

from typing import Any

from trainer.spec.fields.catalog import (
    EVALUATION,
    MODEL,
    PER_MODULE,
    Setting,
    refused_in,
    settings_of,
)
from trainer.spec.fields.given_values import guess, read_values
from trainer.spec.fields.value_types import MappingOf, ModuleName
from trainer.spec.paths import config_values
from trainer.spec.problems import Problems

_IDLE_IN_EVALUATION = {
    "num_env_runners": "evaluation_num_env_runners decides it",
    "batch_mode": "evaluation_duration_unit decides it",
    "rollout_fragment_length": "evaluation_duration decides it",
    "sample_timeout_s": "evaluation_sample_timeout_s decides it",
    "clip_rewards": "only a learner's rewards are clipped",
}


def read_config(
    data: object, algorithm: str, problems: Problems, *, free_model: bool = False
) -> dict[str, Any]:
    """Returns the valid values by path. With `free_model`, `model_config` may hold any key."""
    settings = settings_of(algorithm)
    given = dict(config_values(data, problems))
    for path in given.keys() & refused_in(algorithm).keys():
        del given[path]
        problems.error(path, f"Not on offer. {refused_in(algorithm)[path]}", {path: None})
    read = {path for path, setting in settings.items() if not setting.ignored}
    unknown = [path for path in given if path.startswith(f"{MODEL}.") and path not in read]
    free = {path: given.pop(path) for path in unknown if free_model}
    values = read_values(given, settings, algorithm, problems) | free
    if overrides := values.get(EVALUATION):
        for name in _IDLE_IN_EVALUATION.keys() & overrides.keys():
            problems.warn(EVALUATION, f"{name} has no effect here: {_IDLE_IN_EVALUATION[name]}.")
        values[EVALUATION] = _overrides(overrides, overrides, EVALUATION, algorithm, problems)
    if values.get(PER_MODULE):
        values[PER_MODULE] = _module_overrides(values[PER_MODULE], algorithm, problems)
    return values


def overridable(algorithm: str, path: str) -> dict[str, Setting]:
    """Returns the settings that `evaluation_config` or a module's overrides may hold, by name."""
    prefixes = ("environment.", "env_runners.", "offline_data.input_")
    return {
        setting.name: setting
        for setting in settings_of(algorithm).values()
        if setting.path.startswith(prefixes if path == EVALUATION else "training.")
        and not (setting.ignored or "." in setting.name or setting.name == "env")
    }


def _overrides(
    given: dict[str, Any], whole: dict[str, Any], path: str, algorithm: str, problems: Problems
) -> dict[str, Any]:
    """Returns the valid overrides.

    RLlib applies these by `update_from_dict`, which takes any key, and imports some values.

    `whole` is the value at `path`, of which `given` may be one module's part.
    """
    allowed = overridable(algorithm, path)
    values = {}
    for name, value in given.items():
        if name not in allowed and (reason := _why_ignored(name, algorithm, path)):
            problems.warn(path, f"{name} has no effect, and is left out. {reason}")
            continue
        if name not in allowed:
            meant, hint = guess(name, allowed, algorithm)
            if setting := settings_of(algorithm).get(f"training.{name}"):
                meant, hint = None, f" {setting.ignored}".rstrip()
            fix = None if meant else {path: _without(name, whole, path) or None}
            problems.error(path, f"{name} cannot be set here.{hint}", fix)
            continue
        try:
            values[name] = allowed[name].kind.clean(value)
        except ValueError as error:
            problems.error(path, f"{name}: {error}")
    return values


def _without(name: str, overrides: dict[str, Any], path: str) -> dict[str, Any]:
    def others(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key != name}

    if path == EVALUATION:
        return others(overrides)
    return {module: kept for module, values in overrides.items() if (kept := others(values))}


def _why_ignored(name: str, algorithm: str, path: str) -> str:
    paths = (f"{section}.{name}" for section in ("environment", "env_runners"))
    found = (settings_of(algorithm).get(candidate) for candidate in paths if path == EVALUATION)
    return next((setting.ignored for setting in found if setting), "")


def _module_overrides(given: dict[str, Any], algorithm: str, problems: Problems) -> dict[str, Any]:
    try:
        modules = MappingOf(item=MappingOf(), key=ModuleName()).clean(given)
    except ValueError as error:
        problems.error(PER_MODULE, str(error))
        return {}
    return {
        name: _overrides(overrides, modules, PER_MODULE, algorithm, problems)
        for name, overrides in modules.items()
    }
