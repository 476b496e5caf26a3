"""Adds to a config what depends on the environment's spaces: connectors, and the modules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import tree
from gymnasium.spaces import Box, Dict, Tuple

from trainer.envs import actions
from trainer.envs.agents import Agent
from trainer.envs.interfaces import Space, SpacePair
from trainer.envs.spaces import element_of
from trainer.spec.fields.catalog import MODEL
from trainer.spec.mapping import Mapping, shares_of
from trainer.spec.model import Spec
from trainer.spec.observations import (
    CENTRAL_CRITIC,
    NORMALIZE,
    Connector,
    connectors_of,
    has_own_network,
    is_image,
    is_masked,
    mask_connectors,
    observation_sizes,
    with_central_critic,
)

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig
    from ray.rllib.connectors.connector_v2 import ConnectorV2

Spaces = dict[str, SpacePair]
"""The observation and action space of each module."""

SINGLE_MODULE = "default_policy"
_FILTERS = [[16, 4, 2], [32, 4, 2], [64, 4, 2], [128, 4, 2]]


def _nothing(*_: object) -> Any:
    return []


@dataclass(frozen=True)
class Own:
    """What a job has loaded from the package. A check before launch has none of it."""

    runner_connectors: Callable[..., list[ConnectorV2]] = _nothing
    learner_connectors: Callable[..., list[ConnectorV2]] = _nothing
    classes_of: Callable[[str], Any] = _nothing
    """For a module's id, the classes to give its RLModuleSpec, by argument."""
    action_connectors: Callable[..., list[ConnectorV2]] = _nothing
    usual_network: Callable[[], Any] = _nothing
    """The arguments of the RLModuleSpec that the user's Algorithm has for a module with none."""


def fit_to_agents(
    config: AlgorithmConfig, spec: Spec, agents: Sequence[Agent], own: Own | None = None
) -> Spaces:
    """Returns the spaces that the modules see."""
    from ray.rllib.core.rl_module import RLModuleSpec

    spec, own, several = spec.among(agents), own or Own(), spec.is_multi_agent
    first = mask_connectors(spec, agents)
    in_env = {agent.id: agent.action_space for agent in agents}
    for_actions = action_connectors(spec, agents)
    if for_actions or spec.code.named("action_connectors"):
        for_env = partial(_built, for_actions, own.action_connectors, ())
        config.env_runners(module_to_env_connector=for_env)
    agents = [replace(agent, action_space=acting_space(spec, agent)) for agent in agents]
    single = {"__env_single__": _joined(agents, several=several)}
    arriving = _built(first, own.runner_connectors, (), None, single, None)
    connectors = connectors_of(spec, seen_through(arriving, agents, several=several))
    for_critics: dict[str, Any] = {}
    if several and spec.get(CENTRAL_CRITIC):
        before = _built(first, own.runner_connectors, connectors.for_runners, None, single, None)
        for_actors = seen_through(before, agents, several=True)
        connectors = with_central_critic(connectors, for_actors)
        for_critics = {"observation_sizes": list(observation_sizes(for_actors).values())}
    for_runners = partial(_built, first, own.runner_connectors, connectors.for_runners)
    if arriving or connectors.for_runners:
        config.env_runners(env_to_module_connector=for_runners)
    if connectors.lookback > config.episode_lookback_horizon:
        config.env_runners(episode_lookback_horizon=connectors.lookback)
    if connectors.for_learners or spec.code.named("learner_connectors"):
        for_learners = partial(_built, (), own.learner_connectors, connectors.for_learners)
        config.learners(learner_connector=for_learners)

    def network_of(module: str, agent: Agent) -> dict[str, Any]:
        if not spec.module(module).has_network:
            from trainer.envs.baselines import Baseline

            scales = spec.effective("environment.normalize_actions")
            action = _as_acted(spec.module(module).action, in_env[agent.id], agent.action_space)
            how = {"action": action, "normalize_actions": scales}
            return {"module_class": Baseline, "model_config": how}
        given = dict(own.classes_of(module))
        if "module_class" not in given:
            given = dict(own.usual_network()) | given
        if for_critics:
            from trainer.envs.central_critic import CentralCriticModule

            given |= {"module_class": CentralCriticModule, "model_config": for_critics}
        if model_config := model_config_of(spec, module, agent.spaces):
            given["model_config"] = given.get("model_config", {}) | model_config
        if is_masked(spec, agent):
            from trainer.envs.masking import masked

            unmasked = given.get("module_class") or config.get_default_rl_module_spec().module_class
            given["module_class"] = masked(unmasked)
        return given

    if several:
        config.multi_agent(**modules_and_mapping(spec, config.seed or 0))
        built = for_runners(None, single, None)
        return give_modules_spaces(config, agents, built, network_of, spec.modules_for)
    (seen,) = seen_through(for_runners(None, single, None), agents, several=False)
    network = network_of(SINGLE_MODULE, seen)
    if for_actions:
        network["action_space"] = seen.action_space
    if network:
        config.rl_module(rl_module_spec=RLModuleSpec(**network))
    if spec.is_offline:
        observation_space, action_space = _joined(agents, several=False)
        config.environment(observation_space=observation_space, action_space=action_space)
    return {SINGLE_MODULE: seen.spaces}


def modules_and_mapping(spec: Spec, seed: int) -> dict[str, Any]:
    """Returns the arguments for `multi_agent`.

    A module per agent has no name until the agents are known. Only a job adds the user's function.
    """
    arguments: dict[str, Any] = {"policies": spec.modules or ["agent"]}
    if not spec.maps_by_function:
        arguments["policy_mapping_fn"] = Mapping(spec.mapping, seed)
    return arguments | ({} if spec.trained == spec.modules else {"policies_to_train": spec.trained})


def acting_space(spec: Spec, agent: Agent) -> Space:
    """Returns the action space of the modules that play the agent."""
    return actions.module_space(agent.action_space, is_own=has_own_network(spec, agent))


def action_connectors(spec: Spec, agents: Sequence[Agent]) -> list[Connector]:
    """Returns the connectors that turn the modules' actions into the agents', if they differ."""
    if all(acting_space(spec, agent) == agent.action_space for agent in agents):
        return []
    own = [agent.id for agent in agents if has_own_network(spec, agent)]
    arguments = {"several": spec.is_multi_agent, "own": own}
    return [Connector("trainer.envs.action_connectors", "ModuleActionSpaces", arguments)]


def model_config_of(spec: Spec, module: str, spaces: SpacePair) -> dict[str, Any]:
    """Returns what a module's network has over the shared `model_config`, given its two spaces."""
    network, (observation_space, acts_in) = spec.network_of(module), spaces
    if spec.get(f"{MODEL}.conv_filters") or network.is_own or not is_image(observation_space):
        return network.model_config
    sides = {10, 42, 64, 84, 96}  # RLlib has filters for these squares, and for nothing else.
    if spec.adapter.action_critics and isinstance(acts_in, Box):
        sides -= {42, 84}  # With those filters, its critics have four billion parameters.
    shape = observation_space.shape or ()
    if any((side, side) in (shape[:2], shape[1:]) for side in sides):
        return network.model_config
    return {"conv_filters": _FILTERS} | network.model_config


def needs_fitting(spec: Spec, agents: Sequence[Agent]) -> bool:
    """Returns whether the modules need more than the connectors that a script writes out."""
    connectors = [connector.build() for connector in connectors_of(spec, agents).for_runners]
    seen = seen_through(connectors, agents, several=spec.is_multi_agent) if agents else []
    if spec.get(NORMALIZE) and spec.effective("env_runners.num_env_runners"):
        # RLlib merges its runners' filters only if they come first, and see vectors.
        has_images = any(is_image(agent.observation_space) for agent in agents)
        if has_images or type(connectors[0]).__name__ != "MeanStdFilter":
            return True
    return bool(action_connectors(spec, agents)) or any(
        is_masked(spec, agent)
        or isinstance(agent.action_space, Dict | Tuple)
        or model_config_of(spec, SINGLE_MODULE, agent.spaces)
        for agent in seen
    )


def _as_acted(action: object, in_env: Space, in_module: Space) -> Any:
    """Returns a fixed action of the spec as its module gives it, in plain data."""
    if action is None:
        return None
    encoded = actions.encode(in_env, in_module, element_of(in_env, action, "action"))
    return tree.map_structure(lambda part: part.tolist(), encoded)


def give_modules_spaces(
    config: AlgorithmConfig,
    agents: Sequence[Agent],
    connectors: Sequence[ConnectorV2],
    network_of: Callable[[str, Agent], dict[str, Any]] = lambda *_: {},
    modules_for: Callable[[str], Iterable[str]] | None = None,
) -> Spaces:
    """Sets each module's spaces in the config, and returns them.

    RLlib would infer each module's spaces from one draw for each agent, and so miss some.
    """
    from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
    from ray.rllib.policy.policy import PolicySpec

    modules_for = modules_for or partial(shares_of, rules=config.policy_mapping_fn.rules)
    players = {
        module: agent
        for agent in seen_through(connectors, agents, several=True)
        for module in modules_for(agent.name)
    }
    policies, module_specs = {}, {}
    for module, agent in players.items():
        named = {"observation_space": agent.observation_space, "action_space": agent.action_space}
        policies[module] = PolicySpec(**named)
        module_specs[module] = RLModuleSpec(**named, **network_of(module, agent))
    config.multi_agent(policies=policies)
    config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=module_specs))
    return {module: agent.spaces for module, agent in players.items()}


def seen_through(
    connectors: Sequence[ConnectorV2], agents: Sequence[Agent], *, several: bool
) -> list[Agent]:
    """Returns the agents with the spaces that they have after these connectors."""
    observed: Any  # With several agents, this and `acted` are Dict spaces by agent.
    acted: Any
    observed, acted = _joined(agents, several=several)
    for connector in connectors:
        connector.input_action_space = acted
        connector.input_observation_space = observed
        observed, acted = connector.observation_space, connector.action_space
    if not several:
        return [replace(agents[0], observation_space=observed, action_space=acted)]
    return [
        replace(agent, observation_space=observed[agent.id], action_space=acted[agent.id])
        for agent in agents
    ]


def _joined(agents: Sequence[Agent], *, several: bool) -> SpacePair:
    if not several:
        return agents[0].spaces
    observation_space = Dict({agent.id: agent.observation_space for agent in agents})
    return observation_space, Dict({agent.id: agent.action_space for agent in agents})


def _built(
    before: Sequence[Connector],
    own: Callable[..., list[ConnectorV2]],
    after: Sequence[Connector],
    *from_rllib: object,
) -> list[ConnectorV2]:
    return [*(c.build() for c in before), *own(*from_rllib), *(c.build() for c in after)]
