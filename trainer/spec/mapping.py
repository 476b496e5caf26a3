"""Rules that say which module plays which agent."""

import glob
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from trainer.envs.interfaces import AgentID
from trainer.spec.fields.value_types import Boolean, MappingOf, ModuleName, Number, Text
from trainer.spec.problems import Problems, suggest

WEIGHTS = MappingOf(
    "modules with weights, such as {a: 3, b: 1}", Number(0, 1e15, above=True), ModuleName()
)
PER_AGENT = "module_per_agent"
SERIAL = ":"
"""Ends the part of an episode's id that is the same in each run, and that it is drawn for."""
UNCOVERED = "No mapping rule covers the agent "

_KEYS = ("agents", "module", "choose", PER_AGENT, "together", "swap")


@dataclass(frozen=True)
class Rule:
    agents: str
    """A shell-style pattern."""
    weights: dict[str, float]
    """Empty if each agent has a module of its own."""
    together: bool = False
    """One draw serves all of its agents."""
    swap: bool = False
    """The rules that have this deal their modules out among themselves anew in each episode."""

    @property
    def shares(self) -> dict[str, float]:
        total = sum(self.weights.values())
        return {module: weight / total for module, weight in self.weights.items()}

    @property
    def is_a_team(self) -> bool:
        return self.together or len(self.weights) == 1

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"agents": self.agents}
        if len(self.weights) == 1:
            data["module"] = next(iter(self.weights))
        else:
            data |= {"choose": self.weights} if self.weights else {PER_AGENT: True}
        return data | {name: True for name in ("together", "swap") if getattr(self, name)}

    @classmethod
    def from_data(cls, data: object) -> "Rule":
        example = 'such as {agents: "adversary_*", module: hunter}'
        if not isinstance(data, dict):
            raise ValueError(f"Expected a rule, {example}.")
        for key in data:
            if key not in _KEYS:
                raise ValueError(f"A rule has no key {key}.{suggest(key, _KEYS)}")
        if data.get("agents") in (None, ""):
            raise ValueError("Say which agents the rule is for; * means all of them.")
        agents = Text().clean(data["agents"])
        per_agent, together, swap = (Boolean().clean(data.get(key) or False) for key in _KEYS[3:])
        if per_agent:
            if data.get("module") or data.get("choose") or together or swap:
                raise ValueError("With a module per agent, a rule names, draws and swaps none.")
            return cls(agents, {})
        if ("module" in data) == ("choose" in data) or not data.get("module", data.get("choose")):
            raise ValueError(f"A rule names one module, or several to choose from, {example}.")
        weights = WEIGHTS.clean(data.get("choose") or {ModuleName().clean(data["module"]): 1})
        if not weights:
            raise ValueError("Name a module to choose.")
        return cls(agents, weights, together, swap)


def read_rules(data: object, problems: Problems) -> tuple[Rule, ...]:
    if not isinstance(data, list):
        problems.error("mapping", "Expected a list of rules.")
        return ()
    rules = []
    for index, entry in enumerate(data):
        try:
            rules.append(Rule.from_data(entry))
        except ValueError as error:
            problems.error(f"mapping.{index}", str(error))
    return tuple(rules)


def rule_for(agent: str, rules: Sequence[Rule]) -> Rule | None:
    return next((rule for rule in rules if fnmatchcase(agent, rule.agents)), None)


def module_named_after(agent: str) -> str:
    return re.sub(r"\W+", "_", agent)[:64] or "_"


def spelt_out(rules: Sequence[Rule], agents: Sequence[str]) -> Iterator[Rule]:
    """Yields the rules, with one for each agent in place of a `module_per_agent` rule."""
    for rule in rules:
        if rule.weights or not agents:
            yield rule
        else:
            own = (agent for agent in agents if rule_for(agent, rules) is rule)
            yield from (Rule(glob.escape(name), {module_named_after(name): 1}) for name in own)


def shares_of(agent: str, rules: Sequence[Rule]) -> dict[str, float]:
    """Returns how often each module plays the agent, or nothing if no rule covers it."""
    rule = rule_for(agent, rules)
    if rule is None:
        return {}
    dealt = [other for other in rules if other.swap] if rule.swap else [rule]
    shares: defaultdict[str, float] = defaultdict(float)
    for dealt_rule in dealt:
        for module, share in dealt_rule.shares.items():
            shares[module] += share / len(dealt)
    return dict(shares)


@dataclass(frozen=True)
class Mapping:
    """RLlib's `policy_mapping_fn`.

    RLlib calls it again whenever it cuts an episode, so the draw is a pure function of the seed,
    the episode and the agent. A changed pool makes a new Mapping: an episode hands the one that it
    began with on to its later chunks.
    """

    rules: tuple[Rule, ...]
    seed: int
    pools: dict[str, dict[str, float]] = field(default_factory=dict)
    """For a module that the rules name: those that stand in for it, with their weights."""

    def __call__(self, agent: AgentID, episode: Any, **_: object) -> str:
        return self.module_for(str(agent), episode.id_.partition(SERIAL)[0])

    def module_for(self, agent: str, episode: str) -> str:
        rule = rule_for(agent, self.rules)
        if rule is None:
            raise LookupError(f"{UNCOVERED}{agent}.")
        drawn_for = f"rule {self.rules.index(rule)}"
        if rule.swap:
            swapping = [other for other in self.rules if other.swap]
            rule = self._rng(episode, "seats").sample(swapping, len(swapping))[swapping.index(rule)]
        module = self._draw(rule.weights, episode, drawn_for if rule.together else f"agent {agent}")
        return self._draw(self.pools[module], episode, "pool") if module in self.pools else module

    def _draw(self, weights: dict[str, float], episode: str, subject: str) -> str:
        if len(weights) == 1:
            return next(iter(weights))
        return self._rng(episode, subject).choices(list(weights), list(weights.values()))[0]

    def _rng(self, episode: str, subject: str) -> random.Random:
        return random.Random(f"{self.seed}/{episode}/{subject}")
