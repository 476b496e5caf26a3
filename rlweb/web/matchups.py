"""A win rate and its confidence interval, where an episode may hold many games."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_Z = 1.959964
_PRIOR_EPISODES = 2
"""The weight of the assumption that all of an episode's games go the same way."""


def wilson_interval(rate: float, trials: float) -> tuple[float, float]:
    """Returns Wilson's interval at 95%, which holds for few trials and at a rate of 0 or 1."""
    shrink = _Z**2 / trials
    spread = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4)
    low, high = ((rate + shrink / 2 + sign * spread) / (1 + shrink) for sign in (-1, 1))
    return (low if rate > 0 else 0.0), (high if rate < 1 else 1.0)


@dataclass(frozen=True)
class Matchup:
    """One module's games against another. Against itself, the outcomes are the first seat's.

    Every field after the names is a sum over episodes, so two matchups add up field by field.
    """

    module: str
    opponent: str
    wins: int
    draws: int
    losses: int
    episodes: int
    games_squared: int
    wins_squared: int
    wins_by_games: int

    @staticmethod
    def sums_of(outcomes: Sequence[int]) -> tuple[int, ...]:
        """Returns what one episode adds to each of the sums. An outcome is 1, 0 or -1."""
        games = len(outcomes)
        wins = outcomes.count(1)
        return wins, outcomes.count(0), outcomes.count(-1), 1, games**2, wins**2, wins * games

    @property
    def games(self) -> int:
        return self.wins + self.draws + self.losses

    @property
    def win_rate(self) -> float:
        return self.wins / self.games

    @property
    def lead(self) -> float:
        """Returns wins less losses for each game: from -1, all lost, to 1, all won."""
        return (self.wins - self.losses) / self.games

    @property
    def interval(self) -> tuple[float, float]:
        """Returns Wilson's interval, for the number of independent games that tell as much."""
        return wilson_interval(self.win_rate, self.games / self._design_effect())

    def _design_effect(self) -> float:
        """Returns the win rate's variance over episodes, divided by that of independent games.

        It is estimated from how the episodes differ. That takes episodes with each outcome, so
        while those are few it leans to its largest value, at which an episode is one game.
        """
        rate = self.win_rate
        largest = self.games_squared / self.games
        if largest == 1 or not 0 < rate < 1:
            return largest
        scatter = self.wins_squared - 2 * rate * self.wins_by_games + rate**2 * self.games_squared
        seen = scatter / (self.games * rate * (1 - rate))
        evidence = (self.episodes - 1) * min(rate, 1 - rate)
        return max(1, (evidence * seen + _PRIOR_EPISODES * largest) / (evidence + _PRIOR_EPISODES))
