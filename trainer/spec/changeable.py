"""The settings that can change while a run trains, and what such a change does to its spec."""

import copy
import json
from dataclasses import replace
from typing import Any, NamedTuple

from trainer.spec.fields.catalog import PER_MODULE, Setting, settings_of
from trainer.spec.model import Spec
from trainer.spec.paths import changed, spec_from, values_of

RATES = {
    "lr": (),
    "actor_lr": ("policy", "actor"),
    "critic_lr": ("qf", "qf_twin", "critic"),
    "alpha_lr": ("alpha",),
    "value_lr": ("value",),
    "world_model_lr": ("world_model",),
}
"""Each rate, with the names of its optimizers in RLlib. `lr` may belong to any optimizer."""
IN_THE_LOSS = (
    *("entropy_coeff", "target_entropy", "entropy_scale", "vf_loss_coeff"),
    *("clip_param", "vf_clip_param"),
    *("vtrace_clip_rho_threshold", "vtrace_clip_pg_rho_threshold"),
)
GRADIENT_CLIPS = (
    "grad_clip",
    *(f"{part}_grad_clip_by_global_norm" for part in ("world_model", "actor", "critic")),
)
OF_LEARNERS = tuple(f"training.{name}" for name in (*RATES, *IN_THE_LOSS, *GRADIENT_CLIPS))
EPSILON = "training.epsilon"
INTERVAL = "evaluation.evaluation_interval"
DURATION = "evaluation.evaluation_duration"

SHARED = "shared"
"""The value of a module that has none of its own."""
OWN_DEFAULT = "default"
"""The value of a setting that a spec leaves to the user's own Algorithm."""


class Edit(NamedTuple):
    """A new value for one setting, or for one stop condition such as `stop.iterations`."""

    path: str
    module: str
    """The module that it is for, or an empty string if it is for all."""
    before: Any
    after: Any


def is_stop(path: str) -> bool:
    return path.startswith("stop.")


def changeable_in(algorithm: str) -> dict[str, Setting]:
    """Returns the settings that can change in a run of this algorithm, by path."""
    settings = settings_of(algorithm)
    paths = (*OF_LEARNERS, EPSILON, INTERVAL, DURATION)
    return {
        path: settings[path] for path in paths if path in settings and not settings[path].ignored
    }


def value_of(spec: Spec, path: str, module: str = "") -> Any:
    """Returns the value in force as plain JSON. It is None for a stop condition that is not set."""
    name = path.partition(".")[2]
    if is_stop(path):
        return spec.stop.get(name)
    if module:
        return spec.module_overrides.get(module, {}).get(name, SHARED)
    if spec.code.one("algorithm") and path not in spec.values:
        return OWN_DEFAULT
    return json.loads(json.dumps(spec.effective(path)))


def with_value(spec: Spec, path: str, module: str, value: Any) -> Spec:
    """Returns the spec in which `value_of` gives this value. A default is not written out."""
    if is_stop(path):
        return replace(spec, data=changed(spec.data, {path: value}))
    if module:
        return _with_module_value(spec, path.partition(".")[2], module, value)
    without = replace(spec, data=changed(spec.data, {path: None}))
    if value_of(without, path) == value:
        return without
    data = copy.deepcopy(dict(spec.data))
    data["config"] = spec_from(values_of(data) | {path: value})["config"]
    return replace(spec, data=data)


def _with_module_value(spec: Spec, name: str, module: str, value: Any) -> Spec:
    overrides = copy.deepcopy(spec.module_overrides)
    own = overrides.setdefault(module, {})
    if value == SHARED:
        own.pop(name, None)
    else:
        own[name] = value
    # RLlib merges these by module, so only an empty entry takes away what a source has given.
    built = (spec.built.values.get(PER_MODULE) if spec.built else None) or {}
    kept = {module: own for module, own in overrides.items() if own or module in built}
    return replace(spec, data=changed(spec.data, {PER_MODULE: None if kept == built else kept}))
