"""Loads what a spec names from its package, and hands it to RLlib."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.rl_module import RLModule
from ray.rllib.utils import force_list

from trainer.job.callbacks.env_changes import EnvChanges
from trainer.spec.fitting import Own
from trainer.spec.model import Spec
from trainer.user_code import CodeError, Named


def add_own_code(config: AlgorithmConfig, spec: Spec) -> Own:
    """Adds the package's callbacks and Learner to the config.

    Returns its connectors and networks, which have to wait for the environment's spaces.
    """
    code = spec.code
    _add_callbacks(config, code.named("callbacks"))
    for learner in code.named("learner"):
        learner_class = learner.load_subclass_of(Learner)
        config.learners(learner_class=learner_class, learner_config_dict=dict(learner.args))
    return Own(
        partial(_connectors, code.named("connectors")),
        partial(_connectors, code.named("learner_connectors")),
        partial(_classes_of, spec),
        partial(_connectors, code.named("action_connectors")),
    )


def _add_callbacks(config: AlgorithmConfig, callbacks: Sequence[Named]) -> None:
    classes = [*force_list(config.callbacks_class), EnvChanges]
    hooks: dict[str, list[Callable[..., object]]] = {}
    for callback in callbacks:
        loaded, name = callback.load(), callback.name.rpartition(".")[2]
        if isinstance(loaded, type):
            classes.append(partial(callback.load_subclass_of(RLlibCallback), **callback.args))
        elif name.startswith("on_") and name in inspect.signature(config.callbacks).parameters:
            hooks.setdefault(name, []).append(partial(loaded, **callback.args))
        else:
            raise CodeError(
                f"{callback.name} is a function, so name it after a hook, as on_episode_end."
            )
    if callbacks:
        config.callbacks(classes, **hooks)


def _connectors(names: Sequence[Named], *from_rllib: object) -> list[ConnectorV2]:
    """Builds the named connectors.

    A function gets as many of RLlib's arguments as it takes, and may return a list.
    """
    built = []
    for named in names:
        maker = named.load()
        wanted = [
            parameter
            for parameter in inspect.signature(maker).parameters.values()
            if parameter.kind is not parameter.KEYWORD_ONLY and parameter.name not in named.args
        ]
        arguments = () if isinstance(maker, type) else from_rllib[: len(wanted)]
        made = force_list(maker(*arguments, **named.args))
        if not all(isinstance(connector, ConnectorV2) for connector in made):
            raise CodeError(f"{named.name} gives something other than RLlib's ConnectorV2.")
        built += made
    return built


def _classes_of(spec: Spec, module: str) -> dict[str, type]:
    network = spec.network_of(module)
    classes = {
        "module_class": (network.module, RLModule),
        "catalog_class": (network.catalog, Catalog),
    }
    return {key: named.load_subclass_of(base) for key, (named, base) in classes.items() if named}
