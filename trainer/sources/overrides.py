"""Lays a spec's `config` over a config that the user's code built."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig

from trainer import keys, ray_internals
from trainer.algorithms import adapter_of_class
from trainer.sources.describing import as_dict
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.fields.catalog import GROUPS, MODEL, settings_of, value_in
from trainer.spec.paths import spec_from, values_of
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.sections import read_config


def with_overrides(
    config: AlgorithmConfig, algorithm_class: type, sections: Mapping[str, Any]
) -> AlgorithmConfig:
    """Returns a changed copy. Raises SpecError for an override that would not take effect."""
    problems = Problems()
    algorithm = adapter_of_class(algorithm_class).name
    free_model = _reads_any_key(config, algorithm, sections)
    values = read_config(dict(sections), algorithm, problems, free_model=free_model)
    if refusals := problems.errors | problems.warnings:
        raise SpecError(refusals)
    config = config.copy(copy_frozen=False)
    if BATCH in values:
        values.setdefault(PER_LEARNER, None)  # The size for each learner would overrule it.
    set_values(config, keys.decode(values))
    for path, value in values.items():
        if not isinstance(value, dict | None) and (held := value_in(config, path)) != value:
            problems.error(path, f"This would not take effect: the config still has {held!r}.")
    if problems.errors:
        raise SpecError(problems.errors)
    return config


def set_values(config: AlgorithmConfig, values: Mapping[str, Any]) -> None:
    """Sets the values, which are by path, through the config's section methods."""
    for section, arguments in spec_from(values).get("config", {}).items():
        for name, value in arguments.items():
            if f"{section}.{name}" == MODEL:
                arguments[name] = as_dict(ray_internals.given_model_config(config)) | value
                for spec in ray_internals.module_specs(config):  # Its own values would overrule.
                    spec.model_config = spec.model_config and as_dict(spec.model_config) | value
            elif f"{section}.{name}" in GROUPS:  # RLlib would drop the keys that are not given.
                arguments[name] = {**(getattr(config, name) or {}), **value}
        getattr(config, section)(**arguments)


def _reads_any_key(config: AlgorithmConfig, algorithm: str, sections: Mapping[str, Any]) -> bool:
    """Returns whether the keys of `model_config` that RLlib does not know may be the user's own."""
    specs = ray_internals.module_specs(config)
    if any(spec.module_class or spec.catalog_class for spec in specs):
        return True
    paths = values_of({"config": sections}).keys() - settings_of(algorithm).keys()
    unknown = {path.removeprefix(f"{MODEL}.") for path in paths if path.startswith(f"{MODEL}.")}
    return bool(unknown) and unknown <= as_dict(ray_internals.given_model_config(config)).keys()
