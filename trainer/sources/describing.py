"""Describes an AlgorithmConfig as plain data, for a server that cannot run the code behind it."""

import functools
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig

from trainer.algorithms import adapter_of_class
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.catalog import MODEL, as_data, refused_in, settings_of, value_in
from trainer.spec.fields.field_overrides import ENV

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


def describe(config: AlgorithmConfig, algorithm_class: type) -> BuiltConfig:
    adapter = adapter_of_class(algorithm_class)
    usual = adapter.new_config()
    values = {}
    for path, setting in settings_of(adapter.name).items():
        value = value_in(config, path)
        if not setting.ignored and not setting.is_default(value):
            values[path] = value
    values[ENV] = name_of(config.env) if config.env is not None else ""
    for key, value in config.model_config.items():
        if f"{MODEL}.{key}" not in settings_of(adapter.name) and key not in usual.model_config:
            values[f"{MODEL}.{key}"] = as_data(value)
    code = {
        path: name_of(held)
        for path, attribute in _CODE_ATTRIBUTES.items()
        if (held := getattr(config, attribute, None)) and held != getattr(usual, attribute, None)
    }
    return BuiltConfig(
        algorithm=adapter.name,
        class_name=algorithm_class.__name__,
        values={path: v for path, v in values.items() if path not in refused_in(adapter.name)},
        code=code,
        modules=[str(module) for module in config.policies] if config.is_multi_agent else [],
        is_old_stack=not config.enable_env_runner_and_connector_v2,
    )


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
