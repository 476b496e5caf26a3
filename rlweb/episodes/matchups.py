"""Wins, draws and losses of each module against each other."""

import math
from dataclasses import dataclass

from rlweb.episodes.tally import Tally

_Z = 1.959964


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
        """Wilson's, at 95%, which holds for few games and at a rate of 0 or 1."""
        rate, shrink = self.win_rate, _Z**2 / self.games
        spread = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4)
        low, high = ((rate + shrink / 2 + sign * spread) / (1 + shrink) for sign in (-1, 1))
        return (low if self.wins else 0.0), (high if self.wins < self.games else 1.0)

    @property
    def lead(self) -> float:
        """From -1, all lost, to 1."""
        return (self.wins - self.losses) / self.games


def matchups_in(tally: Tally) -> list[Matchup]:
    return [
        Matchup(module, opponent, *map(int, counts))
        for (module, opponent), counts in sorted(tally.games.items())
    ]
