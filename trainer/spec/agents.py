"""Holds a spec against its environment's agents: their spaces, masks and mapping rules."""

from gymnasium.spaces import Discrete

from trainer.envs import registry
from trainer.envs.agents import Agent, are_several
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.code import MODULES
from trainer.spec.mapping import rule_for
from trainer.spec.model import Spec
from trainer.spec.observations import ACTION_MASK, is_masked
from trainer.spec.problems import Problems
from trainer.spec.sections import PER_MODULE


def has_several(spec: Spec, agents: tuple[Agent, ...]) -> bool:
    """Until a job has built a package's environment, its mapping rules are taken at their word."""
    if agents:
        return are_several(agents)
    return bool(spec.mapping) if spec.recipe.runs_own_code else registry.is_multi_agent(spec.env)


def check_algorithm(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    row = ALGORITHMS[spec.algorithm]
    if spec.get("training.twin_q") is False and any(
        isinstance(agent.action_space, Discrete) for agent in agents
    ):
        message = "With discrete actions, RLlib's SAC needs both critics."
        problems.error("training.twin_q", message, {"training.twin_q": None})
    if spec.is_offline and has_several(spec, agents):
        problems.error("algorithm", f"RLlib's {row.name} cannot learn for several agents.")
    for space in (agent.action_space for agent in agents):
        if type(space).__name__ not in row.actions and not spec.code.has_own_network:
            needs = f"{row.name} needs {' or '.join(row.actions)} actions"
            problems.error("algorithm", f"{needs}, and {spec.env} has {space}.")
    if not row.masks and any(is_masked(spec, agent) for agent in agents):
        able = ", ".join(name for name, each in ALGORITHMS.items() if each.masks)
        problems.error(
            "algorithm",
            f"{spec.env} gives an action mask, which {row.name} would ignore. Choose one of "
            f"{able}; or, to allow illegal actions, set {ACTION_MASK} to false.",
            {ACTION_MASK: False},
        )


def check_modules(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    several = has_several(spec, agents)
    if not several:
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
    if agents and several:
        _check_coverage(spec, agents, problems)


def _check_names(spec: Spec, problems: Problems) -> None:
    modules = spec.modules or ["default_policy"]
    trained = spec.get("multi_agent.policies_to_train")
    named = {
        **{f"mapping.{index}": rule.weights for index, rule in enumerate(spec.mapping)},
        "multi_agent.policies_to_train": trained or (),
        PER_MODULE: spec.get(PER_MODULE, ()),
        MODULES: spec.get(MODULES) or (),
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
