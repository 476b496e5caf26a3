"""Wins, draws and losses in an evaluation, in which greedy players may repeat one game."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rlweb.policies.models import Outcome
from rlweb.web.matchups import Matchup
from trainer.report.events import AgentRecord
from trainer.spec.model import Spec
from trainer.spec.opponents import fixed_opponents, outcomes_against

_SHOWN = ("games", "episodes", "wins", "win_rate", "interval", "draws", "losses")


def _score(by_episode: Sequence[Sequence[int]], module: str, opponent: str) -> dict[str, Any]:
    """Adds up the outcomes of each episode's games."""
    sums = map(sum, zip(*map(Matchup.sums_of, by_episode), strict=True))
    matchup = Matchup(module, opponent, *sums)
    return {name: getattr(matchup, name) for name in ("module", "opponent", *_SHOWN)}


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
    results = defaultdict(list)
    for episode in episodes if spec.mapping else ():
        outcomes = defaultdict(list)
        for game in referee.games(_parts_of(episode)):
            for side in {game, game.turned()} if game.module != game.opponent else [game]:
                if side.module in trained or not spec.knows_its_modules:
                    outcomes[side.module, side.opponent].append(side.outcome)
        for pair, of_episode in outcomes.items():
            results[pair].append(of_episode)
    return [_score(results[pair], *pair) for pair in sorted(results)]


def headline_of(
    episodes: Sequence[Outcome], spec: Spec, opponent: str, matchups: list[dict[str, Any]]
) -> dict[str, Any]:
    """Returns the score against the chosen opponent, or else against those that never change.

    If none of those played, it is the first of the matchups.
    """
    referee, results = spec.referee, []
    opponents = [opponent] if opponent else fixed_opponents(spec)
    if set(opponents).isdisjoint(spec.trained):
        for episode in episodes:
            if outcomes := outcomes_against(referee, _parts_of(episode), spec.trained, opponents):
                results.append(outcomes)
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
