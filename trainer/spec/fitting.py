"""Adds to a config what depends on the environment's spaces: connectors, and the modules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gymnasium.spaces import Dict

from trainer.envs.agents import Agent
from trainer.spec.building import modules_and_mapping
from trainer.spec.mapping import shares_of
from trainer.spec.model import Spec
from trainer.spec.observations import Connector, connectors_of, is_masked, mask_connectors

Spaces = dict[str, tuple[Any, Any]]
"""The observation and action space of each module."""

SINGLE_MODULE = "default_policy"


def _nothing(*_: Any) -> Any:
    return []


@dataclass(frozen=True)
class Own:
    """What a job has loaded from the package. A check before launch has none of it."""

    runner_connectors: Callable[..., list[Any]] = _nothing
    learner_connectors: Callable[..., list[Any]] = _nothing
    classes_of: Callable[[str], Any] = _nothing
    """For a module's id, the classes to give its RLModuleSpec, by argument."""


def fit_to_agents(
    config: Any, spec: Spec, agents: Sequence[Agent], own: Own | None = None
) -> Spaces:
    """Returns the spaces that the modules see."""
    from ray.rllib.core.rl_module import RLModuleSpec

    spec, own, several = spec.among(agents), own or Own(), bool(spec.mapping)
    first = mask_connectors(spec, agents)
    single = {"__env_single__": _joined(agents, several=several)}
    arriving = _built(first, own.runner_connectors, (), None, single, None)
    connectors = connectors_of(spec, seen_through(arriving, agents, several=several))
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
            how = {"action": spec.module(module).action, "normalize_actions": scales}
            return {"module_class": Baseline, "model_config": how}
        given = dict(own.classes_of(module))
        if model_config := spec.network_of(module).model_config:
            given["model_config"] = model_config
        if is_masked(spec, agent):
            from trainer.envs.masking import masked

            default = config.get_default_rl_module_spec().module_class
            given["module_class"] = masked(given.get("module_class", default))
        return given

    if several:
        config.multi_agent(**modules_and_mapping(spec, config.seed or 0))
        built = for_runners(None, single, None)
        return give_modules_spaces(config, agents, built, network_of, spec.modules_for)
    if network := network_of(SINGLE_MODULE, agents[0]):
        config.rl_module(rl_module_spec=RLModuleSpec(**network))
    if spec.is_offline:
        sees, does = _joined(agents, several=False)
        config.environment(observation_space=sees, action_space=does)
    (seen,) = seen_through(for_runners(None, single, None), agents, several=False)
    return {SINGLE_MODULE: (seen.observation_space, seen.action_space)}


def give_modules_spaces(
    config: Any,
    agents: Sequence[Agent],
    connectors: Sequence[Any],
    network_of: Callable[[str, Agent], dict[str, Any]] = lambda *_: {},
    modules_for: Callable[[str], Iterable[str]] | None = None,
) -> Spaces:
    """RLlib would infer each module's spaces from one draw for each agent, and so miss some."""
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
    return {module: (a.observation_space, a.action_space) for module, a in players.items()}


def seen_through(
    connectors: Sequence[Any], agents: Sequence[Agent], *, several: bool
) -> list[Agent]:
    sees, does = _joined(agents, several=several)
    for connector in connectors:
        connector.input_action_space, connector.input_observation_space = does, sees
        sees, does = connector.observation_space, connector.action_space
    if not several:
        return [replace(agents[0], observation_space=sees, action_space=does)]
    return [replace(a, observation_space=sees[a.id], action_space=does[a.id]) for a in agents]


def _joined(agents: Sequence[Agent], *, several: bool) -> tuple[Any, Any]:
    if not several:
        return agents[0].observation_space, agents[0].action_space
    sees = Dict({agent.id: agent.observation_space for agent in agents})
    return sees, Dict({agent.id: agent.action_space for agent in agents})


def _built(
    before: Sequence[Connector],
    own: Callable[..., list[Any]],
    after: Sequence[Connector],
    *from_rllib: Any,
) -> list[Any]:
    return [*(c.build() for c in before), *own(*from_rllib), *(c.build() for c in after)]
