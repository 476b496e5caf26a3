"""Describes an AlgorithmConfig as plain data, for a server that cannot run the code behind it."""

import functools
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig

from trainer import ray_internals
from trainer.algorithms import adapter_of_class
from trainer.spec.batches import PER_LEARNER
from trainer.spec.blocks.modules import TRAINED
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.catalog import MODEL, as_data, refused_in, settings_of, value_in
from trainer.spec.fields.field_overrides import DERIVED, ENV
from trainer.user_code import FOLDER

_CODE_ATTRIBUTES = {
    "callbacks.callbacks_class": "callbacks_class",
    "env_runners.env_runner_cls": "env_runner_cls",
    "env_runners.env_to_module_connector": "_env_to_module_connector",
    "env_runners.module_to_env_connector": "_module_to_env_connector",
    "learners.learner_connector": "_learner_connector",
    "learners.learner_class": "_learner_class",
    "rl_module.rl_module_spec": "_rl_module_spec",
    "multi_agent.policy_mapping_fn": "policy_mapping_fn",
    "evaluation.custom_evaluation_function": "custom_evaluation_function",
}


def describe(
    config: AlgorithmConfig, algorithm_class: type, search_spaces: Sequence[str] = ()
) -> BuiltConfig:
    adapter = adapter_of_class(algorithm_class)
    usual = adapter.new_config()
    settings, network = settings_of(adapter.name), _model_config_in_use(config)
    values = {}
    for path, setting in settings.items():
        if setting.ignored:  # To read `is_atari`, RLlib would build an environment.
            continue
        value = network[path] if path in network else value_in(config, path)
        is_unset = value is None and path in DERIVED
        if not (setting.is_default(value) or is_unset):
            values[path] = value
    if not ray_internals.has_own_batch_per_learner(config):
        values.pop(PER_LEARNER, None)
    values[ENV] = name_of(config.env) if config.env is not None else ""
    for path, value in network.items():
        if path not in settings and path.removeprefix(f"{MODEL}.") not in usual.model_config:
            values[path] = value
    held_by_rllib = code_in(usual)
    code = {
        path: name_of(held)
        for path, held in code_in(config).items()
        if held != held_by_rllib.get(path)
    }
    left_out = {*refused_in(adapter.name), *code, *search_spaces}
    return BuiltConfig(
        algorithm=adapter.name,
        class_name=algorithm_class.__name__,
        values={path: _portable(value) for path, value in values.items() if path not in left_out},
        code=code,
        modules=[str(module) for module in config.policies] if config.is_multi_agent else [],
        search_spaces=list(search_spaces),
        is_old_stack=not config.enable_env_runner_and_connector_v2,
    )


def code_in(config: AlgorithmConfig) -> dict[str, Any]:
    """Returns the classes, functions and objects that a config holds, by path."""
    hooks = (name for name in vars(config) if name.startswith("callbacks_on_"))
    attributes = _CODE_ATTRIBUTES | {hook.replace("_", ".", 1): hook for hook in hooks}
    if callable(config.policies_to_train):
        attributes[TRAINED] = "policies_to_train"
    held = {path: getattr(config, attribute, None) for path, attribute in attributes.items()}
    return {path: code for path, code in held.items() if code}


def as_dict(model_config: Any) -> dict[str, Any]:
    """Returns a copy of a `model_config`, which may be a dataclass or None."""
    return dict(vars(model_config) if is_dataclass(model_config) else model_config or {})


def _model_config_in_use(config: AlgorithmConfig) -> dict[str, Any]:
    """Returns the values by path. An RLModuleSpec's overrule the config's, if all modules agree."""
    specs = ray_internals.module_specs(config)
    own = [as_data(as_dict(spec.model_config)) for spec in specs] or [{}]
    shared = {k: v for k, v in own[0].items() if all(k in other and other[k] == v for other in own)}
    values = as_data(config.model_config) | shared
    return {f"{MODEL}.{key}": value for key, value in values.items()}


def _portable(value: Any) -> Any:
    """Returns the data with each path into the package made relative. Each job has its own copy."""
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    return FOLDER.sub("", f"{value}/")[:-1] if isinstance(value, str) else value


def name_of(code: Any) -> str:
    """Returns a name for a class, a function or an object that is the same in every process."""
    if isinstance(code, str):
        return code
    if isinstance(code, functools.partial):
        return name_of(code.func)
    if isinstance(code, list | tuple):
        return ", ".join(map(name_of, code))
    if isinstance(specs := getattr(code, "rl_module_specs", None), dict):
        return ", ".join(f"{module}: {name_of(spec)}" for module, spec in specs.items())
    named = getattr(code, "module_class", None) or code
    if not hasattr(named, "__qualname__"):
        named = type(named)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("__main__.")
