"""An evaluation of a game: what heads it, and which of its episodes count."""

import re

import pytest

from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from tests.builders import RELAY, RELAY_RULES, episode, report, spec, strict_json, trained_run
from tests.installation import preset
from tests.markup import condensed
from tests.policies.test_uses import ask
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")


@pytest.fixture
def self_play():
    return trained_run([0], preset("ppo-tic-tac-toe"))


def game(opponent, outcome, digest="", seats=("player_1", "player_2")):
    played = episode(agents=[(seats[0], "main", outcome), (seats[1], opponent, -outcome)])
    return {"episode": played, "game": digest}


def evaluated(api, run, games, **options):
    """Returns the evaluation's distribution, and the terms and figures that head it on its page."""
    pk = ask(api, run, "evaluations", episodes=len(games), **options)["id"]
    report(run, *(events.Evaluated(seed=seed, **fields) for seed, fields in enumerate(games)))
    page = api.get(latest_checkpoint_of(run).get_absolute_url()).text
    figures = dict(re.findall(r"<dt>(.*?)</dt><dd[^>]*>(.*?)</dd>", condensed(page)))
    return strict_json(api.get(f"/api/v1/evaluations/{pk}").text)["distribution"], figures


@pytest.mark.usefixtures("signed_in")
def test_the_win_rate_against_the_fixed_opponent_heads_a_zero_sum_game(api, self_play):
    games = [game("random", 1)] * 499 + [game("random", 0), game("main_v1", -1, "a")]
    found, figures = evaluated(api, self_play, games)
    assert next(iter(figures.items())) == ("Win rate against random", "&gt;99%")
    assert "Mean return" not in figures
    headline = found["headline"]
    assert (headline["opponent"], headline["games"], headline["wins"]) == ("random", 500, 499)
    assert headline["interval"] == pytest.approx([0.98876, 0.99965], abs=1e-5)


@pytest.mark.usefixtures("signed_in")
def test_copies_of_a_greedy_game_count_once(api, self_play):
    games = [game("main_v1", 1, "a")] * 70 + [
        game("main_v1", -1, "b", ("player_2", "player_1"))
    ] * 30
    found, figures = evaluated(api, self_play, games)
    (matchup,) = found["matchups"]
    assert (matchup["games"], matchup["win_rate"]) == (2, 0.5)
    assert (found["count"], found["copies"], found["module_means"]["main"]) == (2, 98, 0)
    assert (figures["Games"], figures["95% interval"]) == ("2", "9% to 91%")


def test_where_chance_has_a_part_each_game_counts_as_often_as_it_came(api, self_play):
    games = [game("main_v1", 1, "a")] * 88 + [game("main_v1", -1, "b")] * 12
    headline = evaluated(api, self_play, games)[0]["headline"]
    assert (headline["games"], headline["win_rate"]) == (100, 0.88)


def test_games_with_exploration_all_count(api, self_play):
    found, _ = evaluated(api, self_play, [game("main_v1", 1, "a")] * 10, explore=True)
    assert (found["headline"]["games"], found["copies"]) == (10, 0)


@pytest.mark.usefixtures("signed_in")
def test_no_mean_return_heads_a_game_in_which_one_module_plays_both_sides(api):
    alone = {"mapping": [{"agents": "*", "module": "main"}]}
    run = trained_run([0], spec(env="pettingzoo:classic/tictactoe-v3", top=alone))
    found, figures = evaluated(api, run, [game("main", 1), game("main", -1)])
    assert (found["is_zero_sum"], "Mean return" in figures) == (True, False)


@pytest.mark.usefixtures("signed_in")
def test_the_mean_return_heads_a_game_that_is_not_zero_sum(api):
    run = trained_run([1], spec(env=RELAY, top={"mapping": RELAY_RULES}))
    played = episode(agents=[("pacer", "steady", 3), ("anchor", "sprinter", 4)])
    found, figures = evaluated(api, run, [{"episode": played, "game": "a"}] * 5)
    assert (found["headline"], found["count"], found["matchups"][0]["games"]) == (None, 5, 1)
    assert next(iter(figures.items())) == ("Mean return", "7")
