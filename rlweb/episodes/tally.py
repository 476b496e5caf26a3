"""What any set of episodes adds up to. Two tallies merge into that of both sets."""

import math
import operator
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlweb.web.matchups import Matchup
from trainer.report.agent_groups import ALL, MAX_AGENTS, group_of
from trainer.spec.blocks.matchups import Game

INFO = "info/"
MAX_RANGES = 200
"""An environment may put new keys in each info."""
FOLDS = 16
"""Episodes with several games are dealt by number into this many independent samples."""
_SUMMABLE = 1e200
_SUMS = ("seats", "modules", "games", "folds")


@dataclass
class Tally:
    episodes: int = 0
    seats: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    """By agent and the module that played it: episodes, steps, finite returns, and their sum."""
    modules: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    """By module: episodes, those in which its agents' returns are finite, and the sum of those."""
    games: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    """By module and opponent: the sums of a Matchup, which begin with wins, draws and losses."""
    folds: dict[tuple[str, ...], list[float]] = field(default_factory=dict)
    """By two modules in the order of their names: the first's points and games in each fold.

    Only episodes with several games between different modules are here. How the folds differ
    shows how far such games go together, which the ratings' errors must allow for.
    """
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The lowest and the highest of each of the episodes' figures."""
    groups: set[str] = field(default_factory=set)
    """The names in `seats`, such as `car_*`, that stand for all the agents of a group.

    A tally keeps at most MAX_AGENTS ids apart, however many an environment makes up. A group is
    taken together whole, so that no agent's own row is ever a part of the truth.
    """

    def count(
        self, figures: Mapping[str, float], parts: Sequence[Any], games: Sequence[Game]
    ) -> None:
        """Adds an episode. A game between different modules is given from both sides."""
        self.episodes += 1
        for name, value in figures.items():
            if math.isfinite(value):
                self._widen(name, value, value)
            elif not math.isnan(value):
                largest = math.copysign(sys.float_info.max, value)
                self._widen(name, largest, largest)
        sums: defaultdict[str, float] = defaultdict(float)
        for part in parts:
            seat = (self.name_of(part.agent), part.module)
            _add(self.seats, seat, (1, part.steps, *_count_and_sum(part.total_return)))
            sums[part.module] += part.total_return
            for name, value in part.info.items():
                self._widen(INFO + name, value, value)
        for module, module_return in sums.items():
            _add(self.modules, (module,), (1, *_count_and_sum(module_return)))
        if games:
            self._count_games(int(figures["number"]), games)

    def _count_games(self, number: int, games: Iterable[Game]) -> None:
        outcomes = defaultdict(list)
        for module, opponent, outcome in games:
            outcomes[module, opponent].append(outcome)
        for pair, results in outcomes.items():
            _add(self.games, pair, Matchup.sums_of(results))
        rivals = {pair: results for pair, results in outcomes.items() if pair[0] < pair[1]}
        if sum(map(len, rivals.values())) > 1:
            place = 2 * (number % FOLDS)
            for pair, results in rivals.items():
                folds = self.folds.setdefault(pair, [0.0] * 2 * FOLDS)
                folds[place] += (sum(results) + len(results)) / 2
                folds[place + 1] += len(results)

    @property
    def matchups(self) -> list[Matchup]:
        return [
            Matchup(module, opponent, *map(int, sums))
            for (module, opponent), sums in sorted(self.games.items())
        ]

    def merge(self, other: "Tally") -> "Tally":
        self.episodes += other.episodes
        self.group(other.groups)
        for (agent, module), amounts in other.seats.items():
            _add(self.seats, (self.name_of(agent), module), amounts)
        self._limit_agents()
        for name in ("modules", "games", "folds"):
            for key, amounts in getattr(other, name).items():
                _add(getattr(self, name), key, amounts)
        for name, (low, high) in other.ranges.items():
            self._widen(name, low, high)
        return self

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> "Tally":
        whole = cls()
        for tally in tallies:
            whole.merge(tally)
        return whole

    def name_of(self, agent: str) -> str:
        """Returns the name that the agent is counted under: its own, or its group's."""
        if not self.groups:
            return agent
        if ALL in self.groups:
            return ALL
        group = group_of(agent)
        return group if group in self.groups else agent

    def group(self, groups: set[str]) -> None:
        """Takes the agents of each of these groups together."""
        if groups <= self.groups or ALL in self.groups:
            return
        self.groups = {ALL} if ALL in groups else self.groups | groups
        apart = self.seats
        self.seats = {}
        for (agent, module), amounts in apart.items():
            _add(self.seats, (self.name_of(agent), module), amounts)

    def _limit_agents(self) -> None:
        """Takes the largest groups together, until few enough names are left."""
        if len(self.seats) <= MAX_AGENTS:
            return
        agents = {agent for agent, _ in self.seats}
        largest = set()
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

    def to_data(self) -> dict[str, Any]:
        data = {"episodes": self.episodes, "ranges": self.ranges, "groups": sorted(self.groups)}
        return data | {
            name: [[*key, amounts] for key, amounts in getattr(self, name).items()]
            for name in _SUMS
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Tally":
        sums = {name: {tuple(row[:-1]): row[-1] for row in data[name]} for name in _SUMS}
        return cls(data["episodes"], ranges=data["ranges"], groups=set(data["groups"]), **sums)

    def _widen(self, name: str, low: float, high: float) -> None:
        if bounds := self.ranges.get(name):
            if low < bounds[0]:
                bounds[0] = low
            if high > bounds[1]:
                bounds[1] = high
        elif len(self.ranges) < MAX_RANGES or not name.startswith(INFO):
            self.ranges[name] = [low, high]


def _count_and_sum(value: float) -> tuple[int, float]:
    """Returns what a return adds to a count and a sum: nothing, if it is too large or NaN."""
    return (1, value) if abs(value) < _SUMMABLE else (0, 0)


def _add(sums: dict[Any, list[float]], key: Any, amounts: Sequence[float]) -> None:
    if known := sums.get(key):
        known[:] = map(operator.add, known, amounts)
    else:
        sums[key] = list(amounts)
