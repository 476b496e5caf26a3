"""Tells whether a game is zero-sum, and measures a run against opponents that never change."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from trainer.spec.blocks.matchups import AgentResult, Referee
from trainer.spec.model import Spec

WIN_RATE = "matchups/win_rate"
"""The metric: the share of the latest games against the fixed opponents that learners won."""
_MOST_LEFT_OVER = 0.1
"""Of all that agents win and lose. It allows for a small cost per move, or a rare forfeit."""
_FADING = 0.999
"""For each episode. Players who begin by forfeiting many games soon learn not to."""


def fixed_opponents(spec: Spec) -> list[str]:
    """Returns the modules that stay the same for the whole run.

    In self-play, the first opponent stands alone: its share of the games changes as the pool
    grows, so a mix with others would not stay the same.
    """
    fixed = [module for module in spec.named_modules if module not in spec.trained]
    if spec.self_play and spec.self_play.against in fixed:
        return [spec.self_play.against]
    return fixed


def outcomes_against(
    referee: Referee,
    parts: Iterable[AgentResult],
    learners: Collection[str],
    opponents: Collection[str],
) -> list[int]:
    """Returns 1, 0 or -1 for each game of a team with a learner against one of opponents alone."""
    sides = referee.sides(parts)
    return [
        ours.outcome_against(theirs)
        for ours in sides
        if any(module in learners for module in ours.modules)
        for theirs in sides
        if all(module in opponents for module in theirs.modules)
    ]


@dataclass
class Payoffs:
    """What episodes have shown of a game's rewards. A spec cannot tell whether they cancel."""

    at_stake: float = 0.0
    """The sum of the sizes of all agents' returns."""
    left_over: float = 0.0
    """The sum of the sizes of the episodes' totals."""
    lowest_total: float = math.inf
    highest_total: float = -math.inf
    first_winner: int | None = None
    has_other_winners: bool = False

    def add(self, returns: Sequence[float]) -> None:
        """Counts an episode by its agents' returns, which come in the order of their names."""
        if not returns or not math.isfinite(total := sum(returns)):
            return
        if any(returns):
            self.at_stake = _FADING * self.at_stake + sum(map(abs, returns))
            self.left_over = _FADING * self.left_over + abs(total)
        self.lowest_total = min(self.lowest_total, total)
        self.highest_total = max(self.highest_total, total)
        if max(returns) > min(returns):
            winner = returns.index(max(returns))
            self.first_winner = winner if self.first_winner is None else self.first_winner
            self.has_other_winners |= winner != self.first_winner

    @property
    def is_zero_sum(self) -> bool:
        """Whether the returns have a constant sum, as when the winner gets 1 and the loser 0.

        Unless the sum is always 0, the winner must change. Where one agent always pays what
        another earns, and something is left over, that may be just what they work for.
        """
        is_constant = math.isclose(self.lowest_total, self.highest_total, rel_tol=1e-6)
        cancels = self.left_over < _MOST_LEFT_OVER * self.at_stake
        is_exact = self.left_over < 1e-6 * self.at_stake
        return is_exact or ((cancels or is_constant) and self.has_other_winners)


def is_zero_sum(episodes: Iterable[Sequence[float]]) -> bool:
    """Returns whether the rewards cancel, given each episode as its agents' returns."""
    payoffs = Payoffs()
    for returns in episodes:
        payoffs.add(returns)
    return payoffs.is_zero_sum
