from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainer.spec.mapping import Mapping, Rule, shares_of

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


def drawn(rules, agents, episodes=1200, **options):
    mapping = Mapping(tuple(map(Rule.from_data, rules)), 0, **options)
    return Counter(tuple(mapping(a, episode(n)) for a in agents) for n in range(episodes))


def test_a_team_is_drawn_for_once():
    rules = [{"agents": "*", "choose": {"a": 1, "b": 1}, "together": True}]
    assert set(drawn(rules, "123")) == {("a",) * 3, ("b",) * 3}


def test_rules_that_swap_exchange_their_modules_and_others_keep_theirs():
    rules = [
        {"agents": "r*", "module": "a", "swap": True},
        {"agents": "b*", "module": "b", "swap": True},
        {"agents": "*", "module": "c"},
    ]
    found = drawn(rules, ["r1", "r2", "b1", "umpire"])
    assert set(found) == {("a", "a", "b", "c"), ("b", "b", "a", "c")}
    assert found["a", "a", "b", "c"] == pytest.approx(600, abs=60)


def test_one_member_of_a_pool_plays_all_of_its_seats():
    found = drawn([{"agents": "*", "module": "p"}], "12", pools={"p": {"p": 1, "v1": 3}})
    assert set(found) == {("p", "p"), ("v1", "v1")}
    assert found["v1", "v1"] == pytest.approx(900, abs=60)


rules = st.builds(
    Rule,
    st.sampled_from(["a*", "b*", "*", "[ab]1"]),
    st.dictionaries(st.sampled_from("xyz"), st.integers(1, 4), min_size=1),
    st.booleans(),
    st.booleans(),
)


@settings(max_examples=20)
@given(st.lists(rules, min_size=1, max_size=3))
def test_the_previewed_shares_are_those_that_are_drawn(some):
    some = [*some, Rule("*", {"last": 1})]
    found = drawn([rule.to_data() for rule in some], ["a1"], 800)
    previewed = shares_of("a1", some)
    assert {module: n / 800 for (module,), n in found.items()} == pytest.approx(previewed, abs=0.07)


keys = st.sampled_from(["agents", "module", "choose", "module_per_agent", "together", "swap", "x"])
plain = st.none() | st.booleans() | st.integers() | st.sampled_from(["a", "*", "", "a: 1", "{}"])


@given(st.dictionaries(keys, plain | st.dictionaries(st.sampled_from("ab "), plain)))
def test_any_rule_is_refused_or_reads_back_the_same(data):
    try:
        rule = Rule.from_data(data)
    except ValueError:
        return
    assert Rule.from_data(rule.to_data()).shares == rule.shares


def test_two_runners_with_one_seed_draw_alike():
    from tests.builders import tiny
    from trainer.job import wiring
    from trainer.spec.validation.checking import check

    checked = check(
        tiny(
            "pettingzoo:classic/rps-v2",
            top={"mapping": [{"agents": "*", "choose": {"a": 1, "b": 1}}]},
            environment={"env_config": {"max_cycles": 1}},
        )
    )

    def draws(seed):
        runner = wiring.lone_runner(wiring.job_config(checked.spec, seed, {}, checked.agents))
        return [each.module_for("player_0") for each in runner.sample(num_episodes=30)]

    assert draws(1) == draws(1) != draws(2)
