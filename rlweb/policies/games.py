"""Wins, draws and losses in an evaluation, in which greedy players may repeat one game."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from rlweb.policies.models import Outcome
from rlweb.web.intervals import wilson_interval
from trainer.report.events import AgentRecord
from trainer.spec.model import Spec
from trainer.spec.opponents import fixed_opponents, outcomes_against


def _score(results: Counter[int], module: str, opponent: str) -> dict[str, Any]:
    games, wins = results.total(), results[1]
    return {
        "module": module,
        "opponent": opponent,
        "games": games,
        "wins": wins,
        "win_rate": wins / games,
        "interval": wilson_interval(wins / games, games),
        "draws": results[0],
        "losses": results[-1],
    }


def without_copies(episodes: Sequence[Outcome]) -> list[Outcome]:
    """Returns the episodes, with only one from each seating whose games were all the same.

    Where a seating gave several games, chance had a part, and a game that came often must count
    as often. An episode with no digest is no copy.
    """
    by_seating = defaultdict(list)
    for episode in episodes:
        seating = frozenset((part["agent"], part["module"]) for part in episode.agents)
        by_seating[seating].append(episode)
    counted = []
    for first, *later in by_seating.values():
        are_copies = first.game and all(episode.game == first.game for episode in later)
        counted += [first] if are_copies else [first, *later]
    return counted


def matchups_in(episodes: Sequence[Outcome], spec: Spec) -> list[dict[str, Any]]:
    """Returns the score of each module that learns, against each that it met."""
    referee, trained = spec.referee, spec.trained or spec.modules
    results: defaultdict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    for episode in episodes if spec.mapping else ():
        for game in referee.games(_parts_of(episode)):
            for side in {game, game.turned()} if game.module != game.opponent else [game]:
                if side.module in trained or not spec.knows_its_modules:
                    results[side.module, side.opponent][side.outcome] += 1
    return [_score(results[pair], *pair) for pair in sorted(results)]


def headline_of(
    episodes: Sequence[Outcome], spec: Spec, opponent: str, matchups: list[dict[str, Any]]
) -> dict[str, Any]:
    """Returns the score against the chosen opponent, or else against those that never change.

    If none of those played, it is the first of the matchups.
    """
    referee, results = spec.referee, Counter[int]()
    opponents = [opponent] if opponent else fixed_opponents(spec)
    if set(opponents).isdisjoint(spec.trained):
        for episode in episodes:
            results.update(outcomes_against(referee, _parts_of(episode), spec.trained, opponents))
    if results:
        return _score(results, ", ".join(spec.trained), ", ".join(opponents))
    return matchups[0]


def returns_of(episode: Outcome) -> list[float]:
    return [math.nan if part["return"] is None else part["return"] for part in episode.agents]


def _parts_of(episode: Outcome) -> list[AgentRecord]:
    return [
        AgentRecord(**part, total_return=paid)
        for part, paid in zip(episode.agents, returns_of(episode), strict=True)
    ]
