"""A spec's `matchups`, and who beat whom in an episode."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import MappingOf, Nullable, Text
from trainer.spec.mapping import Rule, rule_for

TEAMS, SCORE = "matchups.teams", "matchups.score"
MAX_TEAMS = 16
"""Each pair of them is a game, so an episode with more has none."""
SETTINGS = by_path(
    Setting(
        TEAMS,
        Nullable(MappingOf('teams with agent patterns, such as {red: "red_*"}', Text())),
        None,
        "Each team's name, and the pattern of its agents. By default, the agents of a mapping "
        "rule are a team if one module plays them all, and else each is its own team.",
        first=True,
    ),
    Setting(
        SCORE,
        Nullable(Text()),
        None,
        "A number in the agents' last info that decides a game. "
        "By default, the team with the higher mean return wins.",
    ),
)


class AgentResult(Protocol):
    """How one agent did in an episode."""

    @property
    def agent(self) -> str: ...
    @property
    def module(self) -> str: ...
    @property
    def total_return(self) -> float: ...
    @property
    def info(self) -> Mapping[str, float]: ...


class Game(NamedTuple):
    module: str
    opponent: str
    outcome: int
    """For `module`: 1, 0 or -1."""

    def turned(self) -> "Game":
        return Game(self.opponent, self.module, -self.outcome)


class Side(NamedTuple):
    """A team in one episode."""

    score: float
    modules: tuple[str, ...]

    def outcome_against(self, other: "Side") -> int:
        """Returns 1, 0 or -1. Scores that differ only by rounding are a draw."""
        is_draw = math.isclose(self.score, other.score, rel_tol=1e-7, abs_tol=1e-9)
        return 0 if is_draw else 1 if self.score > other.score else -1


class Referee:
    def __init__(self, rules: Sequence[Rule], matchups: Mapping[str, Any]) -> None:
        self._rules = rules
        self._teams: dict[str, str] = matchups.get("teams") or {}
        self._score = matchups.get("score")
        self.team_of = lru_cache(maxsize=10_000)(self._team_of)

    def _team_of(self, agent: str) -> tuple[int, str] | None:
        """Returns the position in the spec and the name of the agent's team."""
        for place, (name, pattern) in enumerate(self._teams.items()):
            if fnmatchcase(agent, pattern):
                return place, name
        if not (self._teams or self._rules):  # Someone's own script maps them by a function.
            return 0, agent
        rule = None if self._teams else rule_for(agent, self._rules)
        if rule is None:
            return None
        return self._rules.index(rule), rule.agents if rule.is_a_team else agent

    def sides(self, parts: Iterable[AgentResult]) -> list[Side]:
        """Returns the teams of these agents in the spec's order, less any with no finite score."""
        teams = defaultdict(list)
        for part in parts:
            if team := self.team_of(part.agent):
                teams[team].append(part)
        if not 1 < len(teams) <= MAX_TEAMS:
            return []
        return [
            Side(score, tuple(dict.fromkeys(part.module for part in members)))
            for _, members in sorted(teams.items())
            if math.isfinite(score := self._score_of(members))
        ]

    def games(self, parts: Iterable[AgentResult]) -> list[Game]:
        """Returns an episode's games, each with the earlier team's module first.

        Each module of a team plays each of another's.
        """
        return [
            Game(module, opponent, ours.outcome_against(theirs))
            for ours, theirs in itertools.combinations(self.sides(parts), 2)
            for module in ours.modules
            for opponent in theirs.modules
        ]

    def _score_of(self, members: list[AgentResult]) -> float:
        if self._score:
            scores = [part.info[self._score] for part in members if self._score in part.info]
        else:
            scores = [part.total_return for part in members]
        return sum(scores) / len(scores) if scores else math.nan
