"""Loads what a spec names from its package, and hands it to RLlib."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial

import gymnasium
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.rl_module import MultiRLModule, MultiRLModuleSpec, RLModule, RLModuleSpec
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils import force_list

from trainer import ray_internals
from trainer.envs.interfaces import Space
from trainer.envs.masking import masked
from trainer.job import own_algorithm
from trainer.job.callbacks.env_changes import EnvChanges
from trainer.job.own_functions import EvaluationFunction, MappingFunction
from trainer.spec.blocks import code as block
from trainer.spec.blocks.code import Network
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.fitting import Own, Spaces
from trainer.spec.model import Spec
from trainer.user_code import CodeError, Named

_BASES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("code.module", "code.catalog"), (RLModule, Catalog)),
    **dict.fromkeys((block.MODULES, block.SHARED_MODULES), (RLModule, Catalog)),
    **{f"code.{kind}connectors": (ConnectorV2,) for kind in ("", "action_", "learner_")},
    "code.callbacks": (RLlibCallback,),
    "code.learner": (Learner,),
    block.MULTI_MODULE: (MultiRLModule,),
    block.ALGORITHM: (Algorithm,),
    block.ENV_RUNNER: (EnvRunner,),
}
"""What a library's class must extend, by the setting that names it."""


def verify_names(spec: Spec) -> None:
    """Raises CodeError for a name that a spec may not call. It comes before any is called."""
    for path, named in spec.code_names:
        named.load()  # A game's module imports PettingZoo, which a node need not have.
        named.verify(_environments() if path in (ENV, "code.wrappers") else _BASES.get(path, ()))


def _environments() -> tuple[type, ...]:
    pettingzoo = sys.modules.get("pettingzoo")
    return (gymnasium.Env, *((pettingzoo.ParallelEnv, pettingzoo.AECEnv) if pettingzoo else ()))


def add_own_code(config: AlgorithmConfig, spec: Spec) -> Own:
    """Adds the package's callbacks, Learner, env runner and functions to the config.

    Returns its connectors and networks, which have to wait for the environment's spaces.
    """
    code = spec.code
    _add_callbacks(config, code.named("callbacks"))
    for learner in code.named("learner"):
        learner_class = learner.load_subclass_of(Learner)
        config.learners(learner_class=learner_class, learner_config_dict=dict(learner.args))
    if mapping := code.one("mapping"):
        config.multi_agent(policy_mapping_fn=MappingFunction(mapping, spec.modules))
    if evaluation := code.one("evaluation"):
        config.evaluation(custom_evaluation_function=EvaluationFunction(evaluation))
    if runner := code.one("env_runner"):
        # Only these call the hooks that record episodes, and can play a checkpoint.
        base = MultiAgentEnvRunner if spec.is_multi_agent else SingleAgentEnvRunner
        config.env_runners(env_runner_cls=runner.load_subclass_of(base))
    return Own(
        partial(_connectors, code.named("connectors")),
        partial(_connectors, code.named("learner_connectors")),
        partial(_classes_of, spec),
        partial(_connectors, code.named("action_connectors")),
        partial(own_algorithm.usual_network, config, spec) if code.one("algorithm") else dict,
    )


def add_multi_module(config: AlgorithmConfig, spec: Spec, spaces: Spaces, *, masks: bool) -> None:
    """Puts the modules, which have their spaces by now, into the spec's own MultiRLModule.

    A shared module gets the spaces that they all have, or else a Dict of them by module.
    """
    named = spec.code.one("multi_module")
    if named is None:
        return
    modules = dict(zip(spaces, ray_internals.module_specs(config), strict=True))
    observed, acted = ({name: pair[side] for name, pair in spaces.items()} for side in (0, 1))
    for name, network in spec.code.shared_modules.items():
        modules[name] = RLModuleSpec(
            observation_space=_common(observed),
            action_space=_common(acted),
            model_config=network.model_config,
            **_classes_in(network),
        )
    cls = named.load_subclass_of(MultiRLModule)
    together = MultiRLModuleSpec(
        multi_rl_module_class=masked(cls) if masks else cls,
        rl_module_specs=modules,
        model_config=dict(named.args),
    )
    config.rl_module(rl_module_spec=together)


def _common(spaces: dict[str, Space]) -> Space:
    first, *others = spaces.values()
    return first if all(space == first for space in others) else gymnasium.spaces.Dict(spaces)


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
    return _classes_in(spec.network_of(module))


def _classes_in(network: Network) -> dict[str, type]:
    classes = {
        "module_class": (network.module, RLModule),
        "catalog_class": (network.catalog, Catalog),
    }
    return {key: named.load_subclass_of(base) for key, (named, base) in classes.items() if named}
