import random

import pytest

from tests.builders import spec, tiny
from tests.job.test_replay_resuming import built
from tests.settings_in_use.observing import in_one_process
from trainer.job.league import League
from trainer.job.results import Part
from trainer.spec.blocks import stopping
from trainer.spec.blocks.matchups import Referee
from trainer.spec.model import Spec
from trainer.spec.opponents import fixed_opponents, is_zero_sum, outcomes_against

RIVALS = [{"agents": "a", "module": "main"}, {"agents": "*", "choose": {"x": 1, "y": 1}}]
GAMES = {
    "win or lose": (True, lambda rng: [o := rng.choice([1, 0, -1]), -o]),
    "always won": (True, lambda rng: [1, -1]),
    "1 for the winner": (True, lambda rng: [o := rng.randrange(2), 1 - o]),
    "a cost per move": (True, lambda rng: [(o := rng.choice([1, -1])) - rng.random() / 20, -o]),
    "rare forfeits": (True, lambda rng: [-1, 0] if rng.random() < 0.03 else [1, -1]),
    "two against one": (True, lambda rng: [o := rng.gauss(0, 1), o, -2 * o]),
    "one agent": (False, lambda rng: [rng.choice([1, -1])]),
    "no reward yet": (False, lambda rng: [0, 0]),
    "a shared reward": (False, lambda rng: [o := rng.gauss(0, 1), o]),
    "unequal wages": (False, lambda rng: [1, 9]),
    "each on its own": (False, lambda rng: [rng.gauss(0, 1), rng.gauss(0, 1)]),
    "three hunters and a prey": (False, lambda rng: [o := rng.randrange(5), o, o, -o]),
    "NaN": (False, lambda rng: [float("nan"), 1]),
}


@pytest.mark.parametrize("name", GAMES)
def test_episodes_tell_whether_a_game_is_zero_sum(name):
    expected, play = GAMES[name]
    for rng in map(random.Random, range(20)):
        assert is_zero_sum(play(rng) for _ in range(200)) == expected


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ({}, []),
        ({"modules": {"x": "random", "y": "frozen"}}, ["x", "y"]),
        ({"config": {"multi_agent": {"policies_to_train": ["main", "x"]}}}, ["y"]),
        (
            {
                "modules": {"x": "random", "y": "frozen"},
                "self_play": {"module": "main", "against": "y"},
            },
            ["y"],
        ),
    ],
)
def test_fixed_opponents_are_the_modules_that_never_change(top, expected):
    assert fixed_opponents(Spec(spec(top={"mapping": RIVALS} | top))) == expected


def test_a_team_with_a_learner_in_it_is_no_fixed_opponent():
    referee = Referee((), {"teams": {"red": "r*", "blue": "b*"}})
    red = [Part("r1", "main", 1, 1), Part("r2", "random", 1, 1)]
    for partner, expected in (("main", []), ("random", [1])):
        blue = [Part("b1", partner, -1, 1), Part("b2", "random", -1, 1)]
        assert outcomes_against(referee, red + blue, {"main"}, {"random"}) == expected


@pytest.mark.parametrize("draw", ["uniform", "hardest"])
def test_the_first_opponent_of_self_play_keeps_a_tenth_of_the_games(draw):
    rules = {"module": "main", "against": "x", "max_snapshots": 50, "draw": draw}
    league = League(spec(top={"mapping": RIVALS, "self_play": rules}))
    league.set_state({"snapshots": 50, "since_snapshot": [], "against": {"x": [1] * 200}})
    chances = league.chances()
    assert chances["x"] / sum(chances.values()) == pytest.approx(0.1)


def test_the_win_rates_of_self_play_stop_no_run_until_their_windows_are_full():
    """An iteration has 100 games."""
    league = {
        "modules": {"rng": "random"},
        "mapping": [{"agents": "player_0", "module": "main"}, {"agents": "*", "module": "rng"}],
        "self_play": {"module": "main", "against": "rng", "games": 150, "max_snapshots": 1},
    }
    short = {"env_config": {"max_cycles": 1}}
    with in_one_process():
        process = built(tiny("pettingzoo:classic/rps-v2", top=league, environment=short))
        first, second = (process.train()[-1] for _ in range(2))
        process.algorithm.stop()
    assert (first.is_zero_sum, "matchups/win_rate" in first.metrics) == (True, True)
    for name in ("self_play/win_rate", "self_play/win_rate_against/rng"):
        stop = {"metric": {"name": name, "at_least": 0}}
        assert first.filling[name] == (100, 150)
        held = [stopping.reached(stop, row.metrics, row.filling) for row in (first, second)]
        assert [bool(reason) for reason in held] == [False, True]


def test_a_team_in_which_one_pays_and_the_other_earns_is_not_zero_sum():
    assert not is_zero_sum([[-100, 107], [-90, 99], [-110, 116]])
