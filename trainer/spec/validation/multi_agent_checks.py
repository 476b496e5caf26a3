"""Holds a spec's modules, mapping rules, teams and self-play against each other and the agents."""

import itertools
from collections import Counter
from collections.abc import Sequence

from trainer.envs import spaces
from trainer.envs.agents import Agent
from trainer.spec.blocks import matchups, self_play
from trainer.spec.blocks.code import MAPPING, MODULES, MULTI_MODULE
from trainer.spec.blocks.modules import TRAINED
from trainer.spec.fields.catalog import PER_MODULE
from trainer.spec.mapping import PER_AGENT, module_named_after, rule_for
from trainer.spec.model import Spec
from trainer.spec.problems import Problems
from trainer.spec.validation.agents import has_several


def check_modules(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    several = has_several(spec, agents)
    if not several:
        paths = ("mapping", "modules", "multi_agent.policies", self_play.MAIN, *matchups.SETTINGS)
        if path := next(filter(spec.get, (MAPPING, MULTI_MODULE, *paths)), None):
            problems.error(path, f"{spec.env} has one agent, so it takes no modules or rules.")
            return
    elif not spec.is_multi_agent:
        names = f" ({_some([agent.name for agent in agents])})" if agents else ""
        fix = None if spec.modules else {"mapping": [{"agents": "*", PER_AGENT: True}]}
        problems.error("mapping", f"Add rules that say which module plays each agent{names}.", fix)
        return
    if spec.knows_its_modules:
        _check_names(spec, problems)
    _check_rules(spec, problems)
    _check_self_play(spec, problems)
    if agents and several:
        if not spec.maps_by_function:
            _check_coverage(spec, agents, problems)
        if knows_who_plays(spec, agents):
            _check_spaces(spec, agents, problems)
        _check_teams(spec, agents, problems)


def knows_who_plays(spec: Spec, agents: Sequence[Agent]) -> bool:
    """Returns whether each module's spaces are known. Only a job calls a mapping function."""
    is_unasked = spec.maps_by_function and spec.drawn is None
    return not is_unasked or all(agent.is_like(agents[0]) for agent in agents)


def unreached(spec: Spec, agents: Sequence[Agent]) -> list[str]:
    reached = {module for agent in agents for module in spec.modules_for(agent.name)}
    return [module for module in spec.named_modules if module not in reached]


def _check_names(spec: Spec, problems: Problems) -> None:
    modules = spec.named_modules or ["default_policy"]
    named = {
        **{f"mapping.{index}": rule.weights for index, rule in enumerate(spec.rules)},
        **{path: spec.get(path) or () for path in (TRAINED, PER_MODULE, MODULES)},
        **{path: filter(None, [spec.get(path)]) for path in (self_play.MAIN, self_play.AGAINST)},
    }
    if not all(rule.weights for rule in spec.rules):
        named["multi_agent.policies"] = [module for rule in spec.mapping for module in rule.weights]
    for path, names in named.items():
        for name in names:
            if name not in modules:
                known = f"The modules are {_some(modules)}."
                problems.error(path, f"There is no module {name}. {known}")
    if spec.is_multi_agent and spec.modules == ["default_policy"]:
        path = "mapping.0" if spec.mapping else "multi_agent.policies"
        problems.error(path, "RLlib keeps the name default_policy for single-agent runs.")
    for name in spec.get(TRAINED) or ():
        if (kind := spec.module(name).kind) != "trained":
            problems.error(TRAINED, f"{name} is {kind}, so it cannot learn.", {TRAINED: None})
    for name in spec.get(MODULES) or ():
        if not spec.module(name).has_network:
            problems.error(MODULES, f"{name} is {spec.module(name).kind}, so it has no network.")


def _check_rules(spec: Spec, problems: Problems) -> None:
    swapping = [index for index, rule in enumerate(spec.rules) if rule.swap]
    if len(swapping) == 1:
        message = "It has no one to swap modules with. Let a second rule swap too."
        problems.error(f"mapping.{swapping[0]}", message)


def _check_self_play(spec: Spec, problems: Problems) -> None:
    play = spec.self_play
    if play is None:
        if any(spec.data.get("self_play", {}).values()) and not problems.any_under("self_play"):
            path = self_play.AGAINST if spec.get(self_play.MAIN) else self_play.MAIN
            problems.error(path, "Self-play needs the module that learns, and its first opponent.")
    elif play.module == play.against:
        problems.error(self_play.AGAINST, "Name another module: one that is frozen, or random.")
    elif play.module in spec.modules and play.module not in spec.trained:
        problems.error(
            self_play.MAIN, f"{play.module} does not learn, so its copies are all alike."
        )
    elif taken := set(play.snapshots) & set(spec.named_modules):
        problems.error(
            self_play.MAIN, f"{min(taken)} is the name of a snapshot. Rename that module."
        )
    elif play.threshold == 1:
        problems.warn("self_play.threshold", "No win rate is above 1, so no snapshot is made.")


def _check_coverage(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    rules = {agent.name: rule_for(agent.name, spec.rules) for agent in agents}
    if uncovered := [agent for agent, rule in rules.items() if rule is None]:
        problems.error("mapping", f"No rule covers {_some(uncovered)}.")
    for index, rule in enumerate(spec.rules):
        if not any(used is rule for used in rules.values()):
            tell = problems.error if rule.swap else problems.warn
            tell(f"mapping.{index}", "It applies to no agent: none matches, or earlier rules do.")
    own = Counter(module_named_after(a) for a, rule in rules.items() if rule and not rule.weights)
    for name in (name for name, count in own.items() if count > 1):
        problems.error("mapping", f"Several agents' own modules would be named {name}.")
    for module in unreached(spec, agents):
        problems.error("mapping", f"No agent reaches the module {module}.")


def _check_spaces(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    path = MAPPING if spec.maps_by_function else "mapping"
    reach = {agent: spec.modules_for(agent.name) for agent in agents}
    for module in spec.named_modules:
        is_copied = spec.self_play and module == spec.self_play.module
        same = {module, *(spec.snapshots if is_copied else ())}
        players = [agent for agent in agents if not same.isdisjoint(reach[agent])]
        if odd := next((agent for agent in players if not agent.is_like(players[0])), None):
            unlike = f"{players[0].name} and {odd.name}"
            problems.error(path, f"{unlike} have unlike spaces, so {module} cannot play both.")
        elif players and (action := spec.module(module).action) is not None:
            try:
                spaces.element_of(players[0].action_space, action, "action", bounded=True)
            except ValueError as error:
                problems.error(f"modules.{module}", str(error))


def _check_teams(spec: Spec, agents: tuple[Agent, ...], problems: Problems) -> None:
    referee = spec.referee
    teams = {agent.name: team[1] for agent in agents if (team := referee.team_of(agent.name))}
    count = len(set(teams.values()))
    if named := spec.get(matchups.TEAMS):
        if empty := [name for name in named if name not in teams.values()]:
            problems.error(matchups.TEAMS, f"No agent is in the team {_some(empty)}.")
        elif not 1 < count <= matchups.MAX_TEAMS:
            problems.error(matchups.TEAMS, f"Name from 2 to {matchups.MAX_TEAMS} teams.")
    if (play := spec.self_play) and not problems.any_under("mapping", "self_play", "matchups"):
        sides = (
            {team for agent, team in teams.items() if module in spec.modules_for(agent)}
            for module in (play.module, play.against)
        )
        if count > matchups.MAX_TEAMS or all(a == b for a, b in itertools.product(*sides)):
            message = f"{play.module} and {play.against} never meet as teams, so neither would win."
            problems.error(matchups.TEAMS, f"{message} Name two teams.")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(names[:8]) + more
