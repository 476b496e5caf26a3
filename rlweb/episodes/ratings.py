"""Bradley-Terry ratings on the Elo scale, over time.

A module that learns is a new player in each stretch of iterations. One that does not is the same
player throughout, which is what ties the stretches to one scale. A draw is half a win.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rlweb.episodes.tally import Tally

ELO = 400 / math.log(10)
BASE = 1000
_PRIOR = 1000 / ELO
"""The deviation of a normal prior, without which an unbeaten player's rating is infinite."""


@dataclass(frozen=True)
class Rating:
    module: str
    iteration: int
    """The last of its stretch."""
    env_steps: int
    rating: float
    error: float
    """The standard error of its distance from the anchor."""


def anchor_in(stretches: Mapping[int, Tally], constant: Sequence[str]) -> str | None:
    """The module that is rated BASE. With none, that is the mean rating."""
    met = {a for tally in stretches.values() for a, b in tally.games if a != b}
    return next((module for module in constant if module in met), None)


def ratings_of(stretches: Mapping[int, Tally], constant: Sequence[str]) -> list[Rating]:
    """`stretches` are by their last iterations. `constant` holds the modules that do not learn."""
    players: dict[tuple[str, int | None], int] = {}

    def player(module: str, iteration: int) -> int:
        return players.setdefault((module, None if module in constant else iteration), len(players))

    pairs = [
        (player(module, at), player(opponent, at), wins + draws / 2, wins + draws + losses)
        for at, tally in stretches.items()
        for (module, opponent), (wins, draws, losses) in tally.games.items()
        if module < opponent
    ]
    if not pairs:
        return []
    strength, covariance = _fit(np.array(pairs), len(players))
    origin = np.full(len(players), 1 / len(players))
    if anchor := anchor_in(stretches, constant):
        origin = np.eye(len(players))[players[anchor, None]]
    variance = covariance.diagonal() - 2 * covariance @ origin + origin @ covariance @ origin
    ratings = BASE + ELO * (strength - strength @ origin)
    errors = ELO * np.sqrt(np.maximum(variance, 0))
    return [
        Rating(module, at, int(tally.ranges["env_steps"][1]), ratings[i].item(), errors[i].item())
        for at, tally in stretches.items()
        for module in _rivals_in(tally)
        for i in [player(module, at)]
    ]


def _rivals_in(tally: Tally) -> Collection[str]:
    return dict.fromkeys(module for module, opponent in tally.games if module != opponent)


def _fit(pairs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """By Newton's method. Returns the log strengths, and their covariance."""
    one, other = pairs[:, :2].astype(int).T
    points, games = pairs[:, 2:].T
    strength = np.zeros(count)
    for _ in range(200):
        expected = (1 + np.tanh((strength[one] - strength[other]) / 2)) / 2
        surplus, weight = points - games * expected, games * expected * (1 - expected)
        slope = np.bincount(one, surplus, count) - np.bincount(other, surplus, count)
        curvature = np.zeros((count, count))
        np.add.at(curvature, (one, other), -weight)
        curvature += curvature.T
        curvature[np.diag_indices(count)] = 1 / _PRIOR**2 - curvature.sum(axis=1)
        step = np.linalg.solve(curvature, slope - strength / _PRIOR**2)
        strength += step / max(1, np.abs(step).max())  # A long step can overshoot.
        if np.abs(step).max() < 1e-7:
            break
    return strength, np.linalg.inv(curvature)
