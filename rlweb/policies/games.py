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
    """Returns the episodes, without the repeats of a deterministic game.

    Episodes are grouped by which module played which agent. A group whose games were all the same
    counts once. Any other had chance in it, and counts in full, as do episodes with no digest.
    """
    by_assignment = defaultdict(list)
    for episode in episodes:
        assignment = frozenset((agent["agent"], agent["module"]) for agent in episode.agents)
        by_assignment[assignment].append(episode)
    counted = []
    for first, *later in by_assignment.values():
        are_copies = first.game and all(episode.game == first.game for episode in later)
        counted += [first] if are_copies else [first, *later]
    return counted


def matchups_in(episodes: Sequence[Outcome], spec: Spec) -> list[dict[str, Any]]:
    """Returns the score of each module that learns, against each that it met."""
    if not spec.is_multi_agent:
        return []
    referee = spec.referee
    trained = spec.trained or spec.modules
    results = defaultdict(list)
    for episode in episodes:
        outcomes = defaultdict(list)
        for game in referee.games(_agent_records_of(episode)):
            sides = [game] if game.module == game.opponent else [game, game.turned()]
            for side in sides:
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
    referee = spec.referee
    results = []
    opponents = [opponent] if opponent else fixed_opponents(spec)
    if set(opponents).isdisjoint(spec.trained):
        for episode in episodes:
            if outcomes := outcomes_against(
                referee, _agent_records_of(episode), spec.trained, opponents
            ):
                results.append(outcomes)
    if results:
        return _score(results, ", ".join(spec.trained), ", ".join(opponents))
    return matchups[0]


def returns_of(episode: Outcome) -> list[float]:
    return [math.nan if agent["return"] is None else agent["return"] for agent in episode.agents]


def _agent_records_of(episode: Outcome) -> list[AgentRecord]:
    return [
        AgentRecord(**agent, total_return=total_return)
        for agent, total_return in zip(episode.agents, returns_of(episode), strict=True)
    ]
