"""Wins, draws and losses in an evaluation, in which greedy players may repeat one game."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlweb.policies.models import Outcome
from rlweb.web.intervals import wilson_interval
from trainer.report.events import AgentRecord
from trainer.spec.model import Spec
from trainer.spec.opponents import fixed_opponents, outcomes_against


@dataclass
class _Score:
    results: Counter[int] = field(default_factory=Counter)
    distinct: set[tuple[str | int, int]] = field(default_factory=set)

    def add(self, episode: Outcome, results: Sequence[int]) -> None:
        """An episode with several teams may hold several games. One with no digest is no copy."""
        self.results.update(results)
        self.distinct.update((episode.game or episode.seed, n) for n in range(len(results)))

    def to_data(self, module: str, opponent: str) -> dict[str, Any]:
        games, wins = self.results.total(), self.results[1]
        return {
            "module": module,
            "opponent": opponent,
            "games": games,
            "distinct_games": len(self.distinct),
            "wins": wins,
            "win_rate": wins / games,
            "interval": wilson_interval(wins / games, len(self.distinct)),
            "draws": self.results[0],
            "losses": self.results[-1],
        }


def without_copies(episodes: Iterable[Outcome]) -> list[Outcome]:
    """Returns each greedy game once. A game with exploration is a fresh draw, and always counts."""
    first: dict[str | int, Outcome] = {}
    for episode in episodes:
        is_fixed = episode.game and not episode.explored
        first.setdefault(episode.game if is_fixed else episode.seed, episode)
    return list(first.values())


def matchups_in(episodes: Sequence[Outcome], spec: Spec) -> list[dict[str, Any]]:
    """Returns the score of each module that learns, against each that it met."""
    referee, trained = spec.referee, spec.trained or spec.modules
    scores: defaultdict[tuple[str, str], _Score] = defaultdict(_Score)
    for episode in episodes if spec.mapping else ():
        results = defaultdict(list)
        for game in referee.games(_parts_of(episode)):
            for side in {game, game.turned()} if game.module != game.opponent else [game]:
                if side.module in trained or not spec.knows_its_modules:
                    results[side.module, side.opponent].append(side.outcome)
        for pair, found in results.items():
            scores[pair].add(episode, found)
    return [scores[pair].to_data(*pair) for pair in sorted(scores)]


def headline_of(
    episodes: Sequence[Outcome], spec: Spec, opponent: str, matchups: list[dict[str, Any]]
) -> dict[str, Any]:
    """Returns the score against the chosen opponent, or else against those that never change.

    If none of those played, it is the first of the matchups.
    """
    referee, score = spec.referee, _Score()
    opponents = [opponent] if opponent else fixed_opponents(spec)
    if set(opponents).isdisjoint(spec.trained):
        for episode in episodes:
            results = outcomes_against(referee, _parts_of(episode), spec.trained, opponents)
            score.add(episode, results)
    if score.results:
        return score.to_data(", ".join(spec.trained), ", ".join(opponents))
    return matchups[0]


def returns_of(episode: Outcome) -> list[float]:
    return [math.nan if part["return"] is None else part["return"] for part in episode.agents]


def _parts_of(episode: Outcome) -> list[AgentRecord]:
    return [
        AgentRecord(**part, total_return=paid)
        for part, paid in zip(episode.agents, returns_of(episode), strict=True)
    ]
