"""Wins, draws and losses of each module against each other."""

from dataclasses import dataclass

from rlweb.episodes.tally import Tally
from rlweb.web.intervals import wilson_interval


@dataclass(frozen=True)
class Matchup:
    """Where a module met itself, the outcomes are those of the team that the spec has first."""

    module: str
    opponent: str
    wins: int
    draws: int
    losses: int

    @property
    def games(self) -> int:
        return self.wins + self.draws + self.losses

    @property
    def win_rate(self) -> float:
        return self.wins / self.games

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.win_rate, self.games)

    @property
    def lead(self) -> float:
        """From -1, all lost, to 1."""
        return (self.wins - self.losses) / self.games


def matchups_in(tally: Tally) -> list[Matchup]:
    return [
        Matchup(module, opponent, *map(int, counts))
        for (module, opponent), counts in sorted(tally.games.items())
    ]
