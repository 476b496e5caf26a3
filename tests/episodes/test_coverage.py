"""Seeded simulations: 95% intervals hold the truth as often where an episode has many games."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from rlweb.episodes.ratings import BASE, ELO, ratings_of
from rlweb.episodes.tally import Tally
from rlweb.policies import games
from rlweb.policies.models import Outcome
from rlweb.web.matchups import wilson_interval
from tests.builders import spec
from trainer.spec.model import Spec

SPEC = Spec(
    spec(
        top={
            "mapping": [{"agents": "*", "choose": {"x": 1, "y": 1}}],
            "modules": {"y": "random"},
        }
    )
)
LINEUPS = {
    "one against seven": lambda rng: "xyyyyyyy",
    "three against three": lambda rng: "xxxyyy",
    "drawn at random": lambda rng: ["x", "y", *rng.choice(["x", "y"], rng.integers(1, 4))],
    "five modules": lambda rng: "xyabc",
}
# The lineup, x's lead in log odds, episodes, and whether a module's agents share their luck.
CASES = [
    ("one against seven", 0.0, 40, False),
    ("one against seven", 2.5, 40, False),
    ("three against three", 0.5, 5, False),
    ("three against three", 0.5, 40, True),
    ("drawn at random", 1.0, 40, True),
    ("five modules", 1.0, 40, False),
]


def simulated(rng, lineup, lead, episodes, shares_luck):
    """With Gumbel noise on each return, x beats any other module at log odds of `lead`."""
    for _ in range(episodes):
        modules = LINEUPS[lineup](rng)
        luck = {module: rng.gumbel() for module in modules}
        yield [
            SimpleNamespace(
                agent=f"p{seat}",
                module=str(module),
                total_return=(luck[module] if shares_luck else rng.gumbel())
                + (lead if module == "x" else 0),
                steps=1,
                info={},
            )
            for seat, module in enumerate(modules)
        ]


def tally_of(episodes):
    tally, referee = Tally(), SPEC.referee
    for number, parts in enumerate(episodes, start=1):
        played = referee.games(parts)
        played += [game.turned() for game in played if game.module != game.opponent]
        tally.count({"number": number, "env_steps": number}, parts, played)
    return tally


def coverage(case, trials):
    """Returns the share of trials in which each kind of interval held the truth."""
    rng, lead = np.random.default_rng(0), case[1]
    truth, held = 1 / (1 + math.exp(-lead)), []
    for _ in range(trials):
        tally = tally_of(simulated(rng, *case))
        cell = next(m for m in tally.matchups if (m.module, m.opponent) == ("x", "y"))
        rating = next(r for r in ratings_of({1: tally}, ["y"]) if r.module == "x")
        low, high = wilson_interval(cell.win_rate, cell.games)
        held.append(
            (
                cell.interval[0] <= truth <= cell.interval[1],
                abs(rating.rating - BASE - ELO * lead) <= 1.96 * rating.error,
                low <= truth <= high,
            )
        )
    return dict(zip(("matrix", "rating", "as if independent"), np.mean(held, axis=0), strict=True))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_intervals_of_the_matrix_and_of_the_ratings_cover(case):
    found = coverage(case, trials=150)
    assert min(found["matrix"], found["rating"]) >= 0.92, found
    if case[0] != "five modules":  # There a pair has one game in an episode.
        assert found["as if independent"] < found["matrix"] - 0.05, found


def test_they_are_little_wider_than_the_estimates_spread():
    """Counting an episode as one game would cover too, with intervals twice as wide."""
    rng, rates, ratings = np.random.default_rng(1), [], []
    for _ in range(60):
        tally = tally_of(simulated(rng, "three against three", 0.0, 200, False))
        cell = next(m for m in tally.matchups if (m.module, m.opponent) == ("x", "y"))
        rates.append((cell.win_rate, (cell.interval[1] - cell.interval[0]) / 2 / 1.96))
        rating = next(r for r in ratings_of({1: tally}, ["y"]) if r.module == "x")
        ratings.append((rating.rating, rating.error))
    for estimates, errors in (np.transpose(rates), np.transpose(ratings)):
        assert 0.85 < errors.mean() / estimates.std() < 1.4


def test_the_intervals_of_an_evaluation_cover():
    rng, held = np.random.default_rng(2), []
    for _ in range(150):
        outcomes = [
            Outcome(
                agents=[
                    {"agent": p.agent, "module": p.module, "steps": 1, "return": p.total_return}
                    for p in parts
                ]
            )
            for parts in simulated(rng, "one against seven", 0.0, 20, False)
        ]
        matchups = games.matchups_in(outcomes, SPEC)
        for score in (matchups[0], games.headline_of(outcomes, SPEC, "", matchups)):
            assert (score["games"], score["episodes"]) == (140, 20)
            held.append(score["interval"][0] <= 0.5 <= score["interval"][1])
    assert np.mean(held) >= 0.92
