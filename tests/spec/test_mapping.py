from collections import Counter
from types import SimpleNamespace

import pytest

from trainer.spec.mapping import Mapping, Rule

RULES = (Rule("car_*", {"driver": 1}), Rule("[cb]*", {"a": 3, "b": 1}))


def episode(number):
    return SimpleNamespace(id_=f"episode-{number}")


def test_the_first_matching_rule_wins():
    assert Mapping(RULES, seed=0)("car_7", episode(0)) == "driver"


def test_a_draw_follows_the_weights_and_is_the_same_each_time_it_is_asked_for():
    drawn = [Mapping(RULES, seed=0)("bike", episode(number)) for number in range(2000)]
    assert drawn == [Mapping(RULES, seed=0)("bike", episode(number)) for number in range(2000)]
    assert Counter(drawn)["a"] == pytest.approx(1500, abs=80)


def test_an_uncovered_agent_is_named():
    with pytest.raises(LookupError, match="tram_0"):
        Mapping(RULES, seed=0)("tram_0", episode(0))
