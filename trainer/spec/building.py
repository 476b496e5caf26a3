"""From a checked spec to RLlib's AlgorithmConfig."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

from gymnasium.spaces import Dict

from trainer.envs.agents import Agent
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.catalog import MODEL, REPLAY_BUFFER, settings_of
from trainer.spec.datasets import INPUT, READS_EPISODES, DataSets, named_in
from trainer.spec.mapping import Mapping, rule_for
from trainer.spec.model import Spec
from trainer.spec.observations import Connector, connectors_of
from trainer.spec.paths import spec_from
from trainer.spec.sections import PER_MODULE

Spaces = dict[str, tuple[Any, Any]]
"""The observation and action space of each module."""

_HELD_IN_TENSORS = ("kl_coeff", "initial_alpha", "entropy_coeff")
"""RLlib makes a tensor of whatever type it is given, and a whole one cannot then be scaled."""


def section_calls(spec: Spec, seed: int | None, datasets: DataSets) -> dict[str, dict[str, Any]]:
    """The arguments for each section method, as plain data."""
    settings = settings_of(spec.algorithm)
    values = {
        path: copy.deepcopy(value)
        for path, value in spec.values.items()
        if path in settings and not settings[path].ignored and path != "multi_agent.policies"
    }
    if seed is not None:
        values["debugging.seed"] = seed
    for holder in (values, *values.get(PER_MODULE, {}).values()):
        for key, value in holder.items():
            if key.removeprefix("training.") in _HELD_IN_TENSORS and isinstance(value, int):
                holder[key] = float(value)
    if values.get(f"{MODEL}.use_lstm"):
        # RLlib's connectors do not fall back on the default that its networks have.
        values[f"{MODEL}.max_seq_len"] = spec.effective(f"{MODEL}.max_seq_len")
    if isinstance(values.get("training.n_step"), list):
        values["training.n_step"] = tuple(values["training.n_step"])
    if buffer := values.get(f"{REPLAY_BUFFER}.type"):
        # With another type, RLlib would drop what the editor shows as the defaults.
        for key in ("capacity", *(("alpha", "beta") if "Prioritized" in buffer else ())):
            values[f"{REPLAY_BUFFER}.{key}"] = spec.effective(f"{REPLAY_BUFFER}.{key}")
    for path, name in named_in(spec).items():
        # RLlib takes the name "sampler" to mean no data set at all.
        location = datasets[name].path if name in datasets else f"data set {name}"
        episodes = name in datasets and datasets[name].holds_episodes
        if path == INPUT:
            values |= {INPUT: location, READS_EPISODES: episodes}
        else:
            values[path] |= {"input_": location, "input_read_episodes": episodes}
    return spec_from(values)["config"]


def algorithm_config(spec: Spec, seed: int = 0, datasets: DataSets | None = None) -> Any:
    """Applied through the section methods, which refuse what they do not know."""
    config = ALGORITHMS[spec.algorithm].new_config()
    for section, arguments in section_calls(spec, seed, datasets or {}).items():
        getattr(config, section)(**arguments)
    if spec.mapping:
        config.multi_agent(policies=spec.modules, policy_mapping_fn=Mapping(spec.mapping, seed))
    return config


def fit_to_agents(config: Any, spec: Spec, agents: Sequence[Agent]) -> Spaces:
    """Adds what depends on the environment's spaces, and returns those that the modules see."""
    connectors = connectors_of(spec, agents)
    if connectors.for_runners:
        config.env_runners(env_to_module_connector=partial(_built, connectors.for_runners))
    if connectors.lookback > config.episode_lookback_horizon:
        config.env_runners(episode_lookback_horizon=connectors.lookback)
    if connectors.for_learners:
        config.learners(learner_connector=partial(_built, connectors.for_learners))
    if spec.mapping:
        return give_modules_spaces(config, agents, _built(connectors.for_runners))
    sees, does = agents[0].observation_space, agents[0].action_space
    if spec.is_offline:
        config.environment(observation_space=sees, action_space=does)
    return {"default_policy": (_through(_built(connectors.for_runners), sees, does), does)}


def give_modules_spaces(config: Any, agents: Sequence[Agent], connectors: Sequence[Any]) -> Spaces:
    """RLlib would infer each module's spaces from one draw for each agent, and so miss some."""
    from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
    from ray.rllib.policy.policy import PolicySpec

    does = Dict({agent.name: agent.action_space for agent in agents})
    sees = _through(connectors, Dict({a.name: a.observation_space for a in agents}), does)
    spaces = {
        module: (sees[agent.name], agent.action_space)
        for agent in agents
        if (rule := rule_for(agent.name, config.policy_mapping_fn.rules))
        for module in rule.weights
    }
    named = {m: {"observation_space": o, "action_space": a} for m, (o, a) in spaces.items()}
    config.multi_agent(policies={module: PolicySpec(**each) for module, each in named.items()})
    module_specs = {module: RLModuleSpec(**each) for module, each in named.items()}
    config.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=module_specs))
    return spaces


def _built(connectors: Sequence[Connector], *_: Any) -> list[Any]:
    return [each.build() for each in connectors]


def _through(connectors: Sequence[Any], observations: Any, actions: Any) -> Any:
    for connector in connectors:
        connector.input_observation_space, connector.input_action_space = observations, actions
        observations = connector.observation_space
    return observations
