"""Rules that say which module plays which agent."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from trainer.spec.kinds import MappingOf, ModuleName, Number, Text
from trainer.spec.problems import Problems, suggest

WEIGHTS = MappingOf(
    "modules with weights, such as {a: 3, b: 1}", Number(0, above=True), ModuleName()
)


@dataclass(frozen=True)
class Rule:
    agents: str
    """A shell-style pattern."""
    weights: dict[str, float]

    @property
    def shares(self) -> dict[str, float]:
        total = sum(self.weights.values())
        return {module: weight / total for module, weight in self.weights.items()}

    def to_data(self) -> dict[str, Any]:
        if len(self.weights) == 1:
            return {"agents": self.agents, "module": next(iter(self.weights))}
        return {"agents": self.agents, "choose": self.weights}

    @classmethod
    def from_data(cls, data: Any) -> "Rule":
        example = 'such as {agents: "adversary_*", module: hunter}'
        if not isinstance(data, dict):
            raise ValueError(f"Expected a rule, {example}.")
        known = ("agents", "module", "choose")
        for key in data:
            if key not in known:
                raise ValueError(f"A rule has no key {key}.{suggest(key, known)}")
        if data.get("agents") in (None, ""):
            raise ValueError("Say which agents the rule is for; * means all of them.")
        if ("module" in data) == ("choose" in data) or not data.get("module", data.get("choose")):
            raise ValueError(f"A rule names one module, or several to choose from, {example}.")
        weights = WEIGHTS.clean(data.get("choose") or {ModuleName().clean(data["module"]): 1})
        return cls(Text().clean(data["agents"]), weights)


def read_rules(data: Any, problems: Problems) -> tuple[Rule, ...]:
    if not isinstance(data, list):
        problems.error("mapping", "Expected a list of rules.")
        return ()
    rules = []
    for index, each in enumerate(data):
        try:
            rules.append(Rule.from_data(each))
        except ValueError as error:
            problems.error(f"mapping.{index}", str(error))
    return tuple(rules)


def rule_for(agent: str, rules: Sequence[Rule]) -> Rule | None:
    return next((rule for rule in rules if fnmatchcase(agent, rule.agents)), None)


@dataclass(frozen=True)
class Mapping:
    """RLlib's `policy_mapping_fn`.

    RLlib calls it again whenever it cuts an episode, so the draw is a pure function of the seed,
    the episode and the agent.
    """

    rules: tuple[Rule, ...]
    seed: int

    def __call__(self, agent: Any, episode: Any, **_: Any) -> str:
        rule = rule_for(str(agent), self.rules)
        if rule is None:
            raise LookupError(f"No mapping rule covers the agent {agent}.")
        modules = list(rule.weights)
        if len(modules) == 1:
            return modules[0]
        draw = random.Random(f"{self.seed}/{episode.id_}/{agent}")
        return draw.choices(modules, list(rule.weights.values()))[0]
