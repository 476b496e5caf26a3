import math
import random

import pytest
from scipy import stats

from tests.builders import DUEL, duel, iteration, report, stored_run
from trainer.report import events


def played(*by_iteration, top=DUEL):
    run = stored_run(top=top)
    for number, episodes in enumerate(by_iteration, start=1):
        report(run, events.Episodes(iteration=number, episodes=episodes), iteration(number))
    return run


def matrix(api, run, **query):
    found = api.get(f"/api/v1/runs/{run.pk}/matchups", query).json()["matchups"]
    return {(m["module"], m["opponent"]): (m["wins"], m["draws"], m["losses"]) for m in found}


def test_the_matrix_pools_both_seats_within_a_range_of_iterations(api):
    run = played([duel("x", "y", 1), duel("y", "x", -1), duel("x", "x", -1)], [duel("x", "y", 0)])
    assert matrix(api, run) == {("x", "y"): (2, 1, 0), ("y", "x"): (0, 1, 2), ("x", "x"): (0, 0, 1)}
    assert matrix(api, run, iteration_min=2) == {("x", "y"): (0, 1, 0), ("y", "x"): (0, 1, 0)}


@pytest.mark.parametrize(("wins", "others"), [(0, 7), (1, 0), (40, 60), (999, 1)])
def test_with_one_game_in_each_episode_the_interval_is_wilsons(api, wins, others):
    run = played([duel("x", "y", 1)] * wins + [duel("x", "y", 0)] * others)
    found = api.get(f"/api/v1/runs/{run.pk}/matchups").json()["matchups"][0]
    wanted = stats.binomtest(wins, wins + others).proportion_ci(method="wilson")
    assert found["interval"] == pytest.approx(list(wanted), abs=1e-6)


def test_ratings_recover_known_strengths_on_the_elo_scale(api):
    rng, top = random.Random(0), DUEL | {"modules": {"y": "random", "z": "frozen"}}

    def games(ratings):
        for one, other in [("x", "y"), ("x", "z"), ("y", "z")] * 500:
            chance = 1 / (1 + 10 ** ((ratings[other] - ratings[one]) / 400))
            yield duel(one, other, 1 if rng.random() < chance else -1)

    truth = [{"x": x, "y": 1000, "z": 1200} for x in (900, 1400)]
    run = played(*(list(games(each)) for each in truth), top=top)
    found = api.get(f"/api/v1/runs/{run.pk}/ratings").json()
    assert (found["anchor"], len(found["ratings"])) == ("y", 6)
    for each in found["ratings"]:
        miss = abs(each["rating"] - truth[each["iteration"] - 1][each["module"]])
        assert miss <= 3 * each["error"] + 1e-6 < 60


def test_an_unbeaten_module_has_a_finite_rating(api):
    run = played([duel("x", "y", 1)] * 200)
    x, y = api.get(f"/api/v1/runs/{run.pk}/ratings").json()["ratings"]
    assert math.isfinite(x["error"])
    assert (x["rating"] > 1400, x["rating"] + y["rating"]) == (True, pytest.approx(2000))
