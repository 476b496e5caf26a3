import numpy as np
import pytest
from scipy import stats

from rlweb.metrics import statistics
from rlweb.metrics.outcomes import Curve
from rlweb.metrics.verdict import verdict_on


@pytest.mark.parametrize("trim", [0, statistics.TRIM])
@pytest.mark.parametrize("seeds", [2, 3, 4, 5, 8, 10])
def test_the_band_covers_nine_times_in_ten_or_more(seeds, trim):
    centre, half = statistics.interval(
        np.random.default_rng(seeds).normal(size=(seeds, 20_000)), trim
    )
    assert 0.90 < np.mean(np.abs(centre) <= half) < 0.98


def coverage_of_the_bootstrap(seeds):
    rng = np.random.default_rng(0)
    found = (
        statistics.bootstrap(statistics.iqm, [rng.normal(size=seeds)], resamples=500)
        for _ in range(1500)
    )
    return np.mean([each.low <= 0 <= each.high for each in found])


def test_the_bootstrap_is_marked_where_it_covers_less():
    assert (
        coverage_of_the_bootstrap(3)
        < 0.9
        <= coverage_of_the_bootstrap(statistics.BOOTSTRAP_HOLDS_FROM)
    )


def test_a_band_has_only_the_seeds_that_reach_each_step():
    curves = [
        ([0, 10, 20], [0, 10, 20]),
        ([5, 15, 30], [7, 17, 32]),
        ([0, 3, 40], [np.nan, np.inf, np.nan]),
    ]
    band = statistics.band([[np.array(curve, float)] for curve in curves])
    at = {
        x: [band[key][band["x"] == x][0] for key in ("centre", "seeds", "high")]
        for x in (0, 5, 20, 30)
    }
    assert [each[:2] for each in at.values()] == [[0, 1], [6, 2], [21, 2], [32, 1]]
    assert at[20][2] == pytest.approx(stats.t.interval(0.95, 1, 21, 1)[1])
    assert (np.isnan(at[30][2]), band["x"].max()) == (True, 30)


def seeds(*scores, env="a", end=100, seed="", finished=True):
    x = np.array([0, end])
    return [Curve(x, x * each / 100, env, seed or str(each), finished) for each in scores]


def test_a_run_that_failed_early_does_not_decide_where_the_rest_are_scored():
    late = [Curve(np.array([0, 2, 100]), np.array([0, 0, 50 + n]), "a", str(n)) for n in range(4)]
    groups = {"late": late, "early": seeds(1, 2, 3, 4) + seeds(5, end=1, finished=False)}
    verdict = verdict_on(groups)
    assert verdict.sentence.startswith("At 100 env steps, late is better than early")
    assert (verdict.seeds, verdict.left_out) == ((4, 4), 1)
    assert verdict_on(groups, at=2).sentence.startswith("At 2 env steps, early is better")


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        (seeds(7, 8, 9), seeds(1, 2, 3), "3 against 3, there are too few seeds to tell"),
        (seeds(1, 2, 3, 4), seeds(6, 7, 8, 9), "B is better than A: its seed wins in 100%"),
        (seeds(1, 3, 5, 7, 9), seeds(2, 4, 6, 8, 10), "no clear difference"),
        (
            seeds(7, 8, 9) + seeds(700, 800, 900, env="b"),
            seeds(1, 2, 3) + seeds(4, 5, 6, env="b"),
            "A is better",
        ),
        (seeds(1, 2, 3, 4, end=10_000), seeds(6, 7, 8, 9), "B is better"),
        (seeds(1, 2, 3, 4, seed="7"), seeds(6, 7, 8, 9, seed="7"), "1 against 1, there are too"),
        ([], [], "No run of these groups has this metric"),
        (seeds(1, 2), seeds(1, 2, env="b"), "no environment and step in common"),
    ],
)
def test_the_sentence(one, other, words):
    assert words in verdict_on({"A": one, "B": other}).sentence


def test_like_groups_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    found = [statistics.p_value([rng.normal(size=5)], [rng.normal(size=5)]) for _ in range(200)]
    assert 0 < np.mean(np.array(found) <= 0.05) < 0.08
