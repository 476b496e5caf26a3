"""What a sweep ranks its runs by."""

import pytest

from rlweb.accounts.services import first_administrator
from rlweb.runs.models import Run
from rlweb.sweeps import leaderboard, selectors, services
from tests.builders import spec, start
from tests.runs.test_scores import AGAINST_RANDOM, RIVALS, RPS, alone, games, play

pytestmark = pytest.mark.usefixtures("two_cpus")


def swept(results, env="CartPole-v1", **top):
    """Each of `results` holds the iterations of one configuration's only run."""
    training = {"lr": {"grid_search": [0.001 * (1 + n) for n in range(len(results))]}}
    sweep, _ = services.launch(first_administrator(), spec("PPO", env, top=top, training=training))
    services.advance_all()
    for run, iterations in zip(selectors.runs_in(sweep), results, strict=True):
        play(start(run), iterations)
        services.advance_all()
    return sweep


def ranking(sweep):
    return [(s.configuration.number, s.rank, s.mean) for s in leaderboard.standings_of(sweep)]


def test_a_run_with_few_long_episodes_leads_and_is_marked(signed_in):
    sweep = swept([[alone(500, 480)], [alone(*[7] * 10)]])
    assert ranking(sweep) == [(0, 1, 490), (1, 2, 7)]
    assert signed_in.get(sweep.get_absolute_url()).text.count("window not full") == 1


def test_early_stopping_waits_for_a_full_window():
    lucky, steady = [alone(500), alone(*[1] * 10)], [alone(*[7] * 10)]
    sweep = swept([lucky, steady], stop={"iterations": 9}, sweep={"early_stopping": True})
    found = [(each.rungs, each.is_pruned) for each in sweep.configurations.order_by("number")]
    assert found == [([1], False), ([7], False)]


def test_a_zero_sum_game_is_ranked_and_pruned_by_its_win_rate(signed_in):
    early = {"stop": {"iterations": 9}, "sweep": {"early_stopping": True}}
    sweep = swept([[games(wins)] for wins in (5, 9, 1)], RPS, **AGAINST_RANDOM, **early)
    assert ranking(sweep) == [(1, 1, 0.9), (0, 2, 0.5), (2, 3, 0.1)]
    assert [each.number for each in sweep.configurations.filter(is_pruned=True)] == [2]
    assert ">matchups/win_rate</th>" in signed_in.get(sweep.get_absolute_url()).text


def test_with_no_fixed_opponent_a_zero_sum_sweep_has_no_ranks(signed_in):
    sweep = swept([[games(5)], [games(9)]], RPS, mapping=RIVALS)
    assert [rank for _, rank, _ in ranking(sweep)] == [None, None]
    assert "No fixed opponent has been played" in signed_in.get(sweep.get_absolute_url()).text


def test_one_run_that_is_taken_for_zero_sum_does_not_change_the_sweeps_metric():
    sweep = swept([[alone(*[paid] * 10)] for paid in (7, 30, 45)])
    Run.objects.filter(return_mean=7).update(is_zero_sum=True)
    assert ranking(sweep) == [(2, 1, 45), (1, 2, 30), (0, 3, 7)]
