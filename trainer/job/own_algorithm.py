"""The config of an Algorithm that a spec names: its class's defaults, under the spec's values."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.utils import force_list

from trainer import ray_internals
from trainer.algorithms import adapter_of_class
from trainer.sources.describing import as_dict, code_in
from trainer.spec.building.bundles import RESOURCES, demand_of, demand_of_config
from trainer.spec.fields.catalog import MODEL, attribute_of, settings_of
from trainer.spec.fields.field_overrides import SECTIONS
from trainer.spec.model import Spec
from trainer.spec.problems import suggest
from trainer.user_code import CodeError

_USE_A_SOURCE = "Return its config from a function, and name that as the spec's source."


def default_config(spec: Spec) -> AlgorithmConfig:
    """Returns the default config of the spec's own Algorithm, with the arguments set.

    The settings that decide the bundles get RLlib's defaults, by which the server has planned.
    """
    (named,) = spec.code.named("algorithm")
    cls: type[Algorithm] = named.load_subclass_of(Algorithm)
    if (nearest := adapter_of_class(cls).name) != spec.algorithm:
        raise CodeError(f"For {named.name}, set algorithm to {nearest}, not {spec.algorithm}.")
    config, usual = cls.get_default_config(), spec.adapter.new_config()
    if not (isinstance(config, type(usual)) and config.enable_env_runner_and_connector_v2):
        wanted = f"{spec.adapter.config_class} of RLlib's new API stack"
        raise CodeError(f"{named.name}.get_default_config must return an instance of {wanted}.")
    config.algo_class = cls
    for path in filter(RESOURCES.search, settings_of(spec.algorithm)):
        if (attribute := attribute_of(path)) in vars(usual):
            setattr(config, attribute, getattr(usual, attribute))
    own = _own_settings(config, usual)
    for name, value in named.args.items():
        if name not in own:
            known = f"It adds {', '.join(own)}.{suggest(name, own)}" if own else "It adds none."
            raise CodeError(f"The config of {named.name} adds no setting {name}. {known}")
        if own[name]:
            getattr(config, own[name])(**{name: value})
        else:
            setattr(config, name, value)
    return config


def _own_settings(config: AlgorithmConfig, usual: AlgorithmConfig) -> dict[str, str]:
    """Returns the settings that the config adds to RLlib's, each with its section method if any."""
    added = [cls for cls in type(config).__mro__ if not isinstance(usual, cls)]
    names = [*vars(config), *(name for cls in added for name in vars(cls))]
    attributes = [name for name in names if not name.startswith("_") and name not in dir(usual)]
    own = {name: "" for name in attributes if not callable(getattr(config, name))}
    rllibs = _arguments_of(type(usual).__mro__)
    return own | {
        name: section for name, section in _arguments_of(added).items() if name not in rllibs
    }


def _arguments_of(classes: Iterable[type]) -> dict[str, str]:
    return {
        parameter.name: section
        for cls in classes
        for section in SECTIONS.keys() & vars(cls).keys()
        for parameter in inspect.signature(getattr(cls, section)).parameters.values()
        if parameter.name != "self" and parameter.kind is not parameter.VAR_KEYWORD
    }


def usual_network(config: AlgorithmConfig, spec: Spec) -> dict[str, Any]:
    """Returns the arguments of the Algorithm's own RLModuleSpec, with the spec's `model_config`.

    RLlib would let that RLModuleSpec's values overrule the spec's, or drop them if multi-agent.
    """
    try:
        usual = default_config(spec).rl_module_spec
    except NotImplementedError:
        raise CodeError("The Algorithm has no default RLModule. Name one in code.module.") from None
    if not isinstance(usual, RLModuleSpec):
        raise CodeError(f"The Algorithm's default module is a multi-module. {_USE_A_SOURCE}")
    classes = {"module_class": usual.module_class, "catalog_class": usual.catalog_class}
    return classes | {"model_config": _model_config(config, usual.model_config, spec)}


def _model_config(config: AlgorithmConfig, own: Any, spec: Spec) -> dict[str, Any]:
    """Returns the Algorithm's own values, under the spec's and over any that rlweb has added."""
    given = as_dict(ray_internals.given_model_config(config))
    chosen = {key: value for key, value in given.items() if f"{MODEL}.{key}" in spec.values}
    return given | as_dict(own) | chosen


@contextmanager
def keeping_defaults(config: AlgorithmConfig, spec: Spec) -> Iterator[None]:
    """Keeps what the Algorithm's default config holds, while the block completes the config.

    It raises CodeError if one of its connectors was replaced, or if it asks for other bundles.
    """
    if not spec.code.one("algorithm"):
        yield
        return
    default = default_config(spec)
    own = ray_internals.given_model_config(default)
    config.rl_module(model_config=_model_config(config, own, spec))
    callbacks = [*force_list(default.callbacks_class), *force_list(config.callbacks_class)]
    config.callbacks([cls for cls in dict.fromkeys(callbacks) if cls is not RLlibCallback])
    before = code_in(config)
    yield
    after = code_in(config)
    for path, held in before.items():
        if path.endswith("_connector") and held is not after.get(path):
            raise CodeError(f"The spec would replace the Algorithm's {path}. {_USE_A_SOURCE}")
    planned = demand_of(spec).bundles[: -1 if spec.is_external else None]
    asked = demand_of_config(config.copy(copy_frozen=False), config.algo_class).bundles
    if [bundle.resources for bundle in asked] != [bundle.resources for bundle in planned]:
        raise CodeError(f"The Algorithm asks for other bundles than were planned. {_USE_A_SOURCE}")
