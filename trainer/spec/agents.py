"""Holds a spec against its environment: agents, spaces and mapping rules."""

from gymnasium.spaces import Discrete

from trainer.envs import registry
from trainer.envs.agents import Agent
from trainer.envs.probe import TIMEOUT_S, probe
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.mapping import rule_for
from trainer.spec.model import Spec
from trainer.spec.problems import Problems, nearest
from trainer.spec.sections import EVALUATION, PER_MODULE

ENV = "environment.env"


def agents_of(spec: Spec, problems: Problems) -> tuple[Agent, ...]:
    """Empty if the environment is unknown, cannot be built or takes too long to."""
    known = registry.known_ids()
    if spec.env not in known:
        prefixed = registry.PETTINGZOO + spec.env
        meant = nearest(prefixed if prefixed in known else spec.env, known)
        hint = f" Did you mean {meant}?" if meant else ""
        problems.error(
            ENV, f"No installed environment has this id.{hint}", {ENV: meant} if meant else None
        )
        return ()
    seen = probe(spec.env, spec.env_config)
    if seen.error:
        at_fault = ENV if probe(spec.env, {}).error else "environment.env_config"
        problems.error(at_fault, f"{spec.env} cannot be built: {seen.error}")
    elif not seen.agents:
        problems.warn(ENV, f"Not checked: it took more than {TIMEOUT_S} seconds to build.")
    if seen.agents and (overrides := (spec.get(EVALUATION) or {}).get("env_config")):
        other = probe(spec.env, spec.env_config | overrides)
        pairs = zip(seen.agents, other.agents, strict=False)
        if other.error:
            problems.error(EVALUATION, f"{spec.env} cannot be built with this: {other.error}")
        elif not all(one.is_like(same) for one, same in pairs):
            problems.error(EVALUATION, "This env_config gives other spaces than training has.")
    if spec.get("training.twin_q") is False and any(
        isinstance(agent.action_space, Discrete) for agent in seen.agents
    ):
        message = "With discrete actions, RLlib's SAC needs both critics."
        problems.error("training.twin_q", message, {"training.twin_q": None})
    if spec.is_offline and registry.is_multi_agent(spec.env):
        problems.error("algorithm", f"RLlib's {spec.algorithm} cannot learn for several agents.")
    suited = ALGORITHMS[spec.algorithm].actions
    for space in (agent.action_space for agent in seen.agents):
        if type(space).__name__ not in suited:
            needs = f"{spec.algorithm} needs {' or '.join(suited)} actions"
            problems.error("algorithm", f"{needs}, and {spec.env} has {space}.")
    return seen.agents


def check_modules(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    if not registry.is_multi_agent(spec.env):
        if spec.modules:
            path = "mapping" if spec.mapping else "multi_agent.policies"
            problems.error(path, f"{spec.env} has one agent, so it takes no modules or rules.")
    elif not spec.mapping:
        names = f" ({_some([agent.name for agent in agents])})" if agents else ""
        each_its_own = [{"agents": each.name, "module": each.name} for each in agents]
        fix = {"mapping": each_its_own} if 0 < len(agents) <= 8 and not spec.modules else None
        problems.error("mapping", f"Add rules that say which module plays each agent{names}.", fix)
        return
    _check_names(spec, problems)
    if spec.mapping and agents and registry.is_multi_agent(spec.env):
        _check_coverage(spec, agents, problems)


def _check_names(spec: Spec, problems: Problems) -> None:
    modules = spec.modules or ["default_policy"]
    trained = spec.get("multi_agent.policies_to_train")
    named = {
        **{f"mapping.{index}": rule.weights for index, rule in enumerate(spec.mapping)},
        "multi_agent.policies_to_train": trained or (),
        PER_MODULE: spec.get(PER_MODULE, ()),
    }
    for path, names in named.items():
        for name in names:
            if name not in modules:
                known = f"The modules are {', '.join(modules)}."
                problems.error(path, f"There is no module {name}. {known}")
    if spec.mapping and spec.modules == ["default_policy"]:
        problems.error("mapping.0", "RLlib keeps the name default_policy for single-agent runs.")


def _check_coverage(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    rules = {agent: rule_for(agent.name, spec.mapping) for agent in agents}
    if uncovered := [agent.name for agent, rule in rules.items() if rule is None]:
        problems.error("mapping", f"No rule covers {_some(uncovered)}.")
    for module in spec.modules:
        players = [agent for agent, rule in rules.items() if rule and module in rule.weights]
        if not players:
            problems.error("mapping", f"No agent reaches the module {module}.")
        if odd := next((agent for agent in players if not agent.is_like(players[0])), None):
            unlike = f"{players[0].name} and {odd.name}"
            problems.error("mapping", f"{unlike} have unlike spaces, so {module} cannot play both.")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(names[:8]) + more
