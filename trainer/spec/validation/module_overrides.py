"""Which settings can differ by module. RLlib takes any, and reads most only once for all."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from trainer.algorithms import ALGORITHMS
from trainer.spec.fields.catalog import MODEL, PER_MODULE, settings_of
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.problems import Problems

FOR_ANY_LEARNER = ("grad_clip", "grad_clip_by")
"""The settings that every Learner reads for each module. An adapter's `per_module` has the rest."""


def check_overrides(spec: Spec, problems: Problems) -> None:
    for module, name, reason in _unread_overrides(spec):
        fix = {PER_MODULE: _read_overrides(spec) or None}
        problems.error(PER_MODULE, f"{name} cannot differ for {module}: {reason}", fix)


def as_trained(data: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's spec less the settings for one module that its training did not read.

    A stored run may hold some, and a check would refuse them.
    """
    spec = Spec(data)
    overrides = spec.get(PER_MODULE) or {}
    is_readable = isinstance(overrides, dict) and all(
        isinstance(v, dict) for v in overrides.values()
    )
    if data.get("algorithm") not in ALGORITHMS or not is_readable:  # An imported run's may be so.
        return dict(data)
    result = copy.deepcopy(dict(data))
    if any(_unread_overrides(spec)):
        result = changed(data, {PER_MODULE: _read_overrides(spec) or None})
    settings = settings_of(spec.algorithm)
    for module in () if spec.code.has_own_network else result.get("modules", {}).values():
        for name in list(module.get("model_config", ())):
            if (setting := settings.get(f"{MODEL}.{name}")) and setting.ignored:
                del module["model_config"][name]
    return result


def _read_overrides(spec: Spec) -> dict[str, Any]:
    overrides = copy.deepcopy(spec.get(PER_MODULE))
    for module, name, _ in _unread_overrides(spec):
        del overrides[module][name]
    return {module: values for module, values in overrides.items() if values}


def _unread_overrides(spec: Spec) -> Iterator[tuple[str, str, str]]:
    """Yields the module, the setting and the reason. A Learner of the user's may read any."""
    if spec.code.one("learner") or spec.code.one("algorithm"):
        return
    for module, overrides in spec.module_overrides.items():
        for name, value in overrides.items():
            if value == spec.effective(f"training.{name}"):
                continue
            if name not in (*FOR_ANY_LEARNER, *spec.adapter.per_module):
                usual = "RLlib reads it once, for all modules."
                yield module, name, spec.adapter.not_per_module.get(name, usual)
            elif name == "gamma" and (spec.effective("training.n_step") or 1) != 1:
                yield module, name, "the buffer adds up n_step rewards with one discount."
