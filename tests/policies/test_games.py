"""An evaluation of a game: what heads it, and which of its episodes count."""

import re

import pytest

from rlweb.runs import checkpoints
from tests.builders import RELAY, RELAY_RULES, episode, report, spec, strict_json, trained_run
from tests.installation import preset
from tests.policies.test_uses import ask
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")


@pytest.fixture
def self_play():
    return trained_run([0], preset("ppo-tic-tac-toe"))


def game(opponent, outcome, digest="", *, explored=False):
    played = episode(agents=[("player_1", "main", outcome), ("player_2", opponent, -outcome)])
    return {"episode": played, "game": digest, "explored": explored}


def evaluated(api, run, games, **options):
    """Returns the evaluation's distribution, and the terms and figures that head it on its page."""
    pk = ask(api, run, "evaluations", episodes=len(games), **options)["id"]
    report(run, *(events.Evaluated(seed=seed, **fields) for seed, fields in enumerate(games)))
    page = api.get(checkpoints.latest_of(run).get_absolute_url()).text
    figures = dict(re.findall(r"<dt>(.*?)</dt><dd[^>]*>(.*?)</dd>", page))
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
    games = [game("main_v1", 1, "a")] * 70 + [game("main_v1", -1, "b")] * 30
    found, figures = evaluated(api, self_play, games, explore=False)
    (matchup,) = found["matchups"]
    assert (matchup["games"], matchup["win_rate"]) == (2, 0.5)
    assert (found["count"], found["copies"], found["module_means"]["main"]) == (2, 98, 0)
    assert (figures["Games"], figures["95% interval"]) == ("2", "9% to 91%")


def test_explored_games_all_count_and_the_interval_rests_on_the_distinct_ones(api, self_play):
    games = [game("main_v1", 1, "a", explored=True)] * 9 + [game("main_v1", 0, "b", explored=True)]
    headline = evaluated(api, self_play, games)[0]["headline"]
    assert (headline["games"], headline["distinct_games"], headline["win_rate"]) == (10, 2, 0.9)
    assert headline["interval"] == pytest.approx([0.279, 0.995], abs=1e-3)


def test_by_default_only_an_evaluation_of_a_zero_sum_game_varies_its_play(api, self_play):
    def varies(run, what="evaluations", **options):
        return ask(api, run, what, **options)["options"].get("vary", False)

    assert varies(self_play)
    assert not varies(self_play, explore=False)
    assert not varies(self_play, "recordings")
    assert not varies(trained_run([1]))


def test_the_pages_form_varies_play_too(signed_in, self_play):
    signed_in.post(checkpoints.latest_of(self_play).get_absolute_url(), {"seed": "0"})
    assert self_play.jobs.latest("pk").options["vary"]


@pytest.mark.usefixtures("signed_in")
def test_the_mean_return_heads_a_game_that_is_not_zero_sum(api):
    run = trained_run([1], spec(env=RELAY, top={"mapping": RELAY_RULES}))
    played = episode(agents=[("pacer", "steady", 3), ("anchor", "sprinter", 4)])
    found, figures = evaluated(api, run, [{"episode": played, "game": "a"}] * 5)
    assert (found["headline"], found["count"], found["matchups"][0]["games"]) == (None, 5, 1)
    assert next(iter(figures.items())) == ("Mean return", "7")
