"""Loads what a spec names from its package, and hands it to RLlib."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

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


def add_own_code(config: Any, spec: Spec) -> Own:
    """Returns the rest, which has to wait for the environment's spaces."""
    code = spec.code
    _add_callbacks(config, code.named("callbacks"))
    for learner in code.named("learner"):
        found = learner.load_subclass_of(Learner)
        config.learners(learner_class=found, learner_config_dict=dict(learner.args))
    return Own(
        partial(_connectors, code.named("connectors")),
        partial(_connectors, code.named("learner_connectors")),
        partial(_classes_of, spec),
        partial(_connectors, code.named("action_connectors")),
    )


def _add_callbacks(config: Any, callbacks: Sequence[Named]) -> None:
    classes = [*force_list(config.callbacks_class), EnvChanges]
    hooks: dict[str, list[Any]] = {}
    for each in callbacks:
        found, name = each.load(), each.name.rpartition(".")[2]
        if isinstance(found, type):
            classes.append(partial(each.load_subclass_of(RLlibCallback), **each.args))
        elif name.startswith("on_") and name in inspect.signature(config.callbacks).parameters:
            hooks.setdefault(name, []).append(partial(found, **each.args))
        else:
            raise CodeError(
                f"{each.name} is a function, so name it after a hook, as on_episode_end."
            )
    if callbacks:
        config.callbacks(classes, **hooks)


def _connectors(names: Sequence[Named], *from_rllib: Any) -> list[Any]:
    """A function gets as many of RLlib's arguments as it takes, and may return a list."""
    built = []
    for each in names:
        maker = each.load()
        wanted = [
            parameter
            for parameter in inspect.signature(maker).parameters.values()
            if parameter.kind is not parameter.KEYWORD_ONLY and parameter.name not in each.args
        ]
        given = () if isinstance(maker, type) else from_rllib[: len(wanted)]
        made = force_list(maker(*given, **each.args))
        if not all(isinstance(one, ConnectorV2) for one in made):
            raise CodeError(f"{each.name} gives something other than RLlib's ConnectorV2.")
        built += made
    return built


def _classes_of(spec: Spec, module: str) -> dict[str, Any]:
    network = spec.network_of(module)
    given = {
        "module_class": (network.module, RLModule),
        "catalog_class": (network.catalog, Catalog),
    }
    return {key: named.load_subclass_of(base) for key, (named, base) in given.items() if named}
