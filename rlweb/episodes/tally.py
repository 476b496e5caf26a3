"""What any set of episodes adds up to. Two tallies merge into that of both sets."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainer.report.agent_groups import ALL, MAX_AGENTS, group_of
from trainer.spec.matchups import Game

INFO = "info/"
MAX_RANGES = 200
"""An environment may put new keys in each info."""
_SUMMABLE = 1e200


@dataclass
class Tally:
    episodes: int = 0
    seats: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    """By agent and module: episodes, steps, finite returns, and the sum of those."""
    modules: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    """By module: episodes, those in which its agents' returns are finite, and the sum of those."""
    games: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    """By module and opponent: wins, draws and losses."""
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The lowest and the highest of each of the episodes' figures."""
    groups: set[str] = field(default_factory=set)
    """The names in `seats`, such as `car_*`, that stand for all the agents of a group.

    A tally keeps at most MAX_AGENTS ids apart, however many an environment makes up. A group is
    taken together whole, so that no agent's own row is ever a part of the truth.
    """

    def count(
        self, figures: Mapping[str, float], parts: Sequence[Any], games: Iterable[Game]
    ) -> None:
        """One more episode."""
        self.episodes += 1
        for name, value in figures.items():
            if not math.isnan(value):
                value = max(-sys.float_info.max, min(value, sys.float_info.max))
                self._widen(name, value, value)
        sums: defaultdict[str, float] = defaultdict(float)
        for part in parts:
            seat = (self.name_of(part.agent), part.module)
            _add(self.seats, seat, (1, part.steps, *_paid(part.total_return)))
            sums[part.module] += part.total_return
            for name, value in part.info.items():
                self._widen(INFO + name, value, value)
        for module, paid in sums.items():
            _add(self.modules, (module,), (1, *_paid(paid)))
        for module, opponent, outcome in games:
            _add(self.games, (module, opponent), [int(outcome == each) for each in (1, 0, -1)])

    def merge(self, other: "Tally") -> "Tally":
        self.episodes += other.episodes
        self.group(other.groups)
        for (agent, module), amounts in other.seats.items():
            _add(self.seats, (self.name_of(agent), module), amounts)
        self._limit_agents()
        for ours, theirs in ((self.modules, other.modules), (self.games, other.games)):
            for key, amounts in theirs.items():
                _add(ours, key, amounts)
        for name, (low, high) in other.ranges.items():
            self._widen(name, low, high)
        return self

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> "Tally":
        whole = cls()
        for each in tallies:
            whole.merge(each)
        return whole

    def name_of(self, agent: str) -> str:
        """Returns the name that the agent is counted under: its own, or its group's."""
        if not self.groups:
            return agent
        if ALL in self.groups:
            return ALL
        return group if (group := group_of(agent)) in self.groups else agent

    def group(self, groups: set[str]) -> None:
        """Takes the agents of each of these groups together."""
        if groups <= self.groups or ALL in self.groups:
            return
        self.groups = {ALL} if ALL in groups else self.groups | groups
        apart, self.seats = self.seats, {}
        for (agent, module), amounts in apart.items():
            _add(self.seats, (self.name_of(agent), module), amounts)

    def _limit_agents(self) -> None:
        """Takes the largest groups together, until few enough names are left."""
        if len(self.seats) <= MAX_AGENTS:
            return
        agents, largest = {agent for agent, _ in self.seats}, set()
        if (excess := len(agents) - MAX_AGENTS) <= 0:
            return
        for group, size in Counter(map(group_of, agents)).most_common():
            if excess > 0 and size > 1:
                largest.add(group)
                excess -= size - 1
        self.group(largest if excess <= 0 else {ALL})

    def may_hold(self, name: str, low: float, high: float) -> bool:
        if name not in self.ranges:
            return len(self.ranges) >= MAX_RANGES
        return self.ranges[name][0] <= high and low <= self.ranges[name][1]

    def to_data(self) -> list[Any]:
        sums = (self.seats, self.modules, self.games)
        keyed = [[[*key, amounts] for key, amounts in by_key.items()] for by_key in sums]
        return [self.episodes, self.ranges, *keyed, *sorted(self.groups)]

    @classmethod
    def from_data(cls, data: list[Any]) -> "Tally":
        episodes, ranges, keyed, groups = data[0], data[1], data[2:5], data[5:]
        seats, modules, games = ({tuple(row[:-1]): row[-1] for row in rows} for rows in keyed)
        return cls(episodes, seats, modules, games, ranges, set(groups))

    def _widen(self, name: str, low: float, high: float) -> None:
        if bounds := self.ranges.get(name):
            bounds[:] = min(bounds[0], low), max(bounds[1], high)
        elif len(self.ranges) < MAX_RANGES or not name.startswith(INFO):
            self.ranges[name] = [low, high]


def _paid(value: float) -> tuple[int, float]:
    return (1, value) if abs(value) < _SUMMABLE else (0, 0)


def _add(sums: dict[Any, list[float]], key: Any, amounts: Sequence[float]) -> None:
    if known := sums.get(key):
        for index, amount in enumerate(amounts):
            known[index] += amount
    else:
        sums[key] = list(amounts)
