"""In drawn worlds where the truth is known, the pages name the better configuration, or neither.

One configuration is truly better if its seed beats the other's in most pairs, where a crash loses
and the sooner run to the goal wins. That chance is found from 2,000 seeds of each.
"""

import html
import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from django.db import transaction

from rlweb.sweeps import selectors
from tests.sweeps.builders import launched, play

pytestmark = pytest.mark.usefixtures("two_cpus")
GOAL, ITERATIONS, SEEDS = 450, 16, 8
NAMES = ("lr 0.1", "lr 0.2")


@dataclass(frozen=True)
class Learner:
    gain: float
    """Of return in an iteration, for its median seed."""
    crashes: float
    overshoot: float
    """How far past the goal its last iteration may take it."""

    @classmethod
    def draw(cls, rng):
        crashes = rng.choice([0, 0.1, 0.5, 0.7])
        return cls(math.exp(rng.uniform(3.2, 4.8)), crashes, rng.uniform(0, 40))

    def run(self, rng, goal):
        """Returns a seed's returns and its ending. Half of the crashes end in NaN, and finish."""
        gain = self.gain * rng.lognormal(0, 0.25)
        returns = gain * np.arange(1, ITERATIONS + 1) + rng.normal(0, 5, ITERATIONS)
        if goal and returns.max() >= goal:
            last = goal + rng.uniform(0, self.overshoot)
            returns = np.append(returns[: np.argmax(returns >= goal)], last)
        if rng.random() >= self.crashes:
            return returns.tolist(), "finished"
        before = returns[: rng.integers(len(returns))].tolist()
        return (before, "failed") if rng.random() < 0.5 else ([*before, math.nan], "finished")

    def worth(self, rng, goal):
        returns, ending = self.run(rng, goal)
        if ending == "failed" or math.isnan(returns[-1]):
            return -math.inf
        return 1e6 - len(returns) if goal and returns[-1] >= goal else returns[-1]


def unequal_world(rng, goal):
    """Returns two learners, and the name of the one that wins at least 60% of pairs."""
    while True:
        learners = Learner.draw(rng), Learner.draw(rng)
        a, b = (np.array([each.worth(rng, goal) for _ in range(2000)]) for each in learners)
        chance = np.mean(a[:, None] > b) + np.mean(a[:, None] == b) / 2
        if abs(chance - 0.5) >= 0.1:
            return learners, NAMES[int(chance < 0.5)]


def equal_world(rng, goal):
    return (Learner.draw(rng),) * 2, None


def named_in(page):
    """Returns the configuration that the page calls better. Otherwise it must say why not."""
    sentence = html.unescape(re.search(r"<strong>(.*?)</strong>", page.text)[1])
    if found := re.search(r"(lr 0\.\d) is better than", sentence):
        return found[1]
    reasons = "cannot tell|no clear difference|too few seeds|No configuration has a score"
    assert re.search(reasons, sentence), sentence
    return None


def simulate(client, draw_world, goal, worlds):
    """Counts how often the leaderboard and the verdict are right, wrong, or cannot tell."""
    stop = {"env_steps": 100 * ITERATIONS} | ({"return": goal} if goal else {})
    sweep, rng = launched(2, SEEDS, stop=stop), np.random.default_rng(goal or 0)
    counts = {"leaderboard": Counter(), "verdict": Counter()}
    for _ in range(worlds):
        learners, better = draw_world(rng, goal)
        with transaction.atomic():
            for index, run in enumerate(selectors.runs_in(sweep)):
                play(run, *learners[index // SEEDS].run(rng, goal))
            leaderboard = client.get(sweep.get_absolute_url())
            verdict = client.get(f"/compare?{leaderboard.context['comparison']}")
            transaction.set_rollback(True)
        for name, page in (("leaderboard", leaderboard), ("verdict", verdict)):
            named = named_in(page)
            counts[name][
                "cannot tell" if not named else "right" if named == better else "wrong"
            ] += 1
    print(draw_world.__name__, "with a goal" if goal else "with no goal", counts)
    return counts.values()


@pytest.mark.parametrize("goal", [None, GOAL])
@pytest.mark.parametrize("worlds", [8, pytest.param(100, marks=pytest.mark.full)])
def test_the_truly_better_configuration_is_named_or_neither_is(signed_in, goal, worlds):
    for count in simulate(signed_in, unequal_world, goal, worlds):
        assert count["wrong"] <= worlds // 100
        assert count["right"] >= worlds / 4


@pytest.mark.full
@pytest.mark.parametrize("goal", [None, GOAL])
def test_equal_configurations_are_seldom_told_apart(signed_in, goal):
    for count in simulate(signed_in, equal_world, goal, 100):
        assert count["wrong"] <= 10  # A test at 5% passes this bound 99 times in 100.
