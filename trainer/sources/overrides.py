"""Lays a spec's `config` over a config that the user's code built."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig

from trainer import keys
from trainer.algorithms import adapter_of_class
from trainer.spec.batches import BATCH, PER_LEARNER
from trainer.spec.fields.catalog import GROUPS, value_in
from trainer.spec.paths import spec_from
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.sections import read_config


def with_overrides(
    config: AlgorithmConfig, algorithm_class: type, sections: Mapping[str, Any]
) -> AlgorithmConfig:
    """Returns a changed copy. Raises SpecError for an override that would not take effect."""
    problems = Problems()
    values = read_config(dict(sections), adapter_of_class(algorithm_class).name, problems)
    if refusals := problems.errors | problems.warnings:
        raise SpecError(refusals)
    config = config.copy(copy_frozen=False)
    if BATCH in values:
        values.setdefault(PER_LEARNER, None)  # The size for each learner would overrule it.
    for section, arguments in keys.decode(spec_from(values)).get("config", {}).items():
        for name, value in arguments.items():
            if f"{section}.{name}" in GROUPS:  # RLlib would drop the keys that are not given.
                arguments[name] = {**(getattr(config, name) or {}), **value}
        getattr(config, section)(**arguments)
    for path, value in values.items():
        if not isinstance(value, dict | None) and (held := value_in(config, path)) != value:
            problems.error(path, f"This would not take effect: the config still has {held!r}.")
    if problems.errors:
        raise SpecError(problems.errors)
    return config
