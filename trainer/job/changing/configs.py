"""Sets a value in a built object's config, and in the copies that it keeps for single modules."""

from typing import Any

from ray.rllib.algorithms import AlgorithmConfig

from trainer import ray_internals
from trainer.spec.changeable import SHARED


def set_value(config: AlgorithmConfig, name: str, value: Any, module: str = "") -> None:
    """Sets it for one module, or else for all that have no value of their own.

    The config may be frozen, and a learner's thread may be reading it, so it is changed in place.
    """
    overrides = config.algorithm_config_overrides_per_module
    if not module:
        object.__setattr__(config, name, value)
    elif value == SHARED:
        overrides.get(module, {}).pop(name, None)
    else:
        overrides[module] = {**overrides.get(module, {}), name: value}
    for owner, copy in ray_internals.module_configs(config).items():
        object.__setattr__(copy, name, value_for(config, name, owner))


def value_for(config: AlgorithmConfig, name: str, module: str) -> Any:
    own = config.algorithm_config_overrides_per_module.get(module, {})
    return own.get(name, getattr(config, name))


def is_same(one: Any, other: Any) -> bool:
    """Returns whether two constants or schedules are equal. RLlib cuts steps to whole ones."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return [(int(step), x) for step, x in one] == [(int(step), x) for step, x in other]
    return bool(one == other)
