"""The changes of settings that a finding offers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from rlweb.alerts.history import History, Module
from trainer.spec.fields.catalog import PER_MODULE

RATES = ("lr", "actor_lr", "critic_lr")
HIGHEST_RATE = 0.001


@dataclass(frozen=True)
class Fix:
    changes: dict[str, Any] = field(default_factory=dict)
    """New values by path."""
    start: Literal["fresh", "latest", "best"] = "fresh"
    """The weights to go on with. Most faults have spoilt those that the run has."""
    sound_until: float = math.inf
    """The last iteration whose checkpoint will do."""


def training_changes(module: Module, **values: float) -> dict[str, Any]:
    """Returns the changes that give the module these `training` settings."""
    overrides = module.history.module_overrides
    own = overrides.get(module.name, {})
    changes: dict[str, Any] = {f"training.{n}": v for n, v in values.items() if n not in own}
    if replaced := {name: value for name, value in values.items() if name in own}:
        changes[PER_MODULE] = overrides | {module.name: own | replaced}
    return changes


def merged(history: History, by_module: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Returns several modules' changes as one. For a setting that they share, the first counts."""
    overrides, result = history.module_overrides, dict[str, Any]()
    for changes in by_module:
        result = changes | result
        for module, values in changes.get(PER_MODULE, {}).items():
            if values != overrides[module]:
                result[PER_MODULE] = result[PER_MODULE] | {module: values}
    return result


def rates_of(module: Module) -> dict[str, float]:
    """Returns the module's learning rates by name. SAC has no `lr`, or ignores it."""
    rates = {name: rate for name in RATES if (rate := module.setting(name))}
    return {name: rate for name, rate in rates.items() if name != "lr"} or rates


def lower_rates(module: Module) -> dict[str, float]:
    rates = rates_of(module).items()
    return {name: min(float(f"{rate / 3:.1g}"), HIGHEST_RATE) for name, rate in rates}


def power_of_ten(value: float) -> float:
    """Returns the nearest one, on a logarithmic scale."""
    return float(f"1e{round(math.log10(min(max(value, 1e-30), 1e30)))}")
