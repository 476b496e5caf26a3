"""Bradley-Terry ratings on the Elo scale, over time.

A module that learns is a new player in each stretch of iterations. One that does not is the same
player throughout, which is what ties the stretches to one scale. A draw is half a win.

The games of one episode are not independent: a team that has a good episode beats all the others.
The fit is sound all the same, and its errors come from a sandwich estimate over the tallies' folds.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rlweb.episodes.tally import FOLDS, Tally

ELO = 400 / math.log(10)
BASE = 1000
_PRIOR = 1000 / ELO
"""The deviation of a normal prior, without which an unbeaten player's rating is infinite."""
_FEW_FOLDS = FOLDS / (FOLDS - 1) * (2.131 / 1.96) ** 2
"""Widens a variance from 16 folds, so that 1.96 errors are Student's 95% interval."""
_PRIOR_INFORMATION = 2
"""The weight of the assumption that all of a player's games in an episode go the same way."""


@dataclass(frozen=True)
class Rating:
    module: str
    iteration: int
    """The last of its stretch."""
    env_steps: int
    rating: float
    error: float
    """The standard error of its distance from the anchor."""


def anchor_in(stretches: Mapping[int, Tally], frozen: Sequence[str]) -> str | None:
    """Returns the module that is rated BASE. If there is none, the mean rating is BASE."""
    met = {
        player
        for tally in stretches.values()
        for player, opponent in tally.games
        if player != opponent
    }
    return next((module for module in frozen if module in met), None)


def ratings_of(stretches: Mapping[int, Tally], frozen: Sequence[str]) -> list[Rating]:
    """Returns each module's rating in each stretch of iterations.

    `stretches` are keyed by their last iterations. `frozen` holds the modules that do not learn.
    """
    players: dict[tuple[str, int | None], int] = {}

    def player(module: str, iteration: int) -> int:
        return players.setdefault((module, None if module in frozen else iteration), len(players))

    pairs = [
        (
            player(module, last_iteration),
            player(opponent, last_iteration),
            wins + draws / 2,
            wins + draws + losses,
        )
        for last_iteration, tally in stretches.items()
        for (module, opponent), (wins, draws, losses, *_) in tally.games.items()
        if module < opponent
    ]
    if not pairs:
        return []
    strength, covariance = _fit(np.array(pairs), len(players))
    origin = np.full(len(players), 1 / len(players))
    if anchor := anchor_in(stretches, frozen):
        origin = np.eye(len(players))[players[anchor, None]]
    ratings = BASE + ELO * (strength - strength @ origin)
    variance = _variance_from(origin, covariance)
    folded = [
        [
            (player(a, last_iteration), player(b, last_iteration), *sums)
            for (a, b), sums in tally.folds.items()
        ]
        for last_iteration, tally in stretches.items()
        if tally.folds
    ]
    if folded:
        sandwich = covariance + covariance @ _excess_scatter(folded, strength) @ covariance
        seen = np.maximum(_variance_from(origin, sandwich), variance)
        # A few episodes, or a player who always wins, show nothing of how games go together.
        largest = variance * _games_per_episode(Tally.of(stretches.values()))
        doubt = _PRIOR_INFORMATION * largest / (1 + _PRIOR_INFORMATION * largest)
        variance = seen + doubt * np.maximum(largest - seen, 0)
    errors = ELO * np.sqrt(variance)
    rated = []
    for last_iteration, tally in stretches.items():
        env_steps = int(tally.ranges["env_steps"][1])
        for module in _rivals_in(tally):
            index = player(module, last_iteration)
            rating, error = ratings[index].item(), errors[index].item()
            rated.append(Rating(module, last_iteration, env_steps, rating, error))
    return rated


def _rivals_in(tally: Tally) -> Collection[str]:
    return dict.fromkeys(module for module, opponent in tally.games if module != opponent)


def _variance_from(origin: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Returns the variance of each player's distance from a weighted mean of the players."""
    variance = covariance.diagonal() - 2 * covariance @ origin + origin @ covariance @ origin
    return np.maximum(variance, 0)


def _games_per_episode(tally: Tally) -> float:
    """Returns the most games against other modules that a module plays in its mean episode."""
    games: Counter[str] = Counter()
    for matchup in tally.matchups:
        if matchup.module != matchup.opponent:
            games[matchup.module] += matchup.games
    return max(count / tally.modules[module,][0] for module, count in games.items())


def _excess_scatter(folded: list[list[tuple[float, ...]]], strength: np.ndarray) -> np.ndarray:
    """Returns how far the covariance of the players' points exceeds that of independent games.

    For each stretch, `folded` has rows of two players, then points and games by turns.
    """
    count = len(strength)
    surpluses = np.zeros((len(folded), count, FOLDS))
    independent = np.zeros((count, count))
    for by_player, rows in zip(surpluses, map(np.array, folded), strict=True):
        one, other = rows[:, :2].astype(int).T
        points, games = rows[:, 2::2], rows[:, 3::2]
        expected = _win_chance(strength[one] - strength[other])
        surplus = points - games * expected[:, None]
        np.add.at(by_player, one, surplus)
        np.add.at(by_player, other, -surplus)
        _add_information(independent, one, other, games.sum(axis=1) * expected * (1 - expected))
    by_fold = np.hstack(list(surpluses))
    return _FEW_FOLDS * by_fold @ by_fold.T - independent


def _win_chance(lead: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(lead / 2)) / 2


def _add_information(
    matrix: np.ndarray, one: np.ndarray, other: np.ndarray, weight: np.ndarray
) -> None:
    """Adds the Fisher information of independent games between these pairs of players."""
    for first, second in ((one, other), (other, one)):
        np.add.at(matrix, (first, first), weight)
        np.add.at(matrix, (first, second), -weight)


def _fit(pairs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns log strengths, by Newton's method, and their covariance for independent games."""
    one, other = pairs[:, :2].astype(int).T
    points, games = pairs[:, 2:].T
    strength = np.zeros(count)
    for _ in range(200):
        expected = _win_chance(strength[one] - strength[other])
        surplus = points - games * expected
        weight = games * expected * (1 - expected)
        slope = np.bincount(one, surplus, count) - np.bincount(other, surplus, count)
        curvature = np.eye(count) / _PRIOR**2
        _add_information(curvature, one, other, weight)
        step = np.linalg.solve(curvature, slope - strength / _PRIOR**2)
        strength += step / max(1, np.abs(step).max())  # A long step can overshoot.
        if np.abs(step).max() < 1e-7:
            break
    return strength, np.linalg.inv(curvature)
