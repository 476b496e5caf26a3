import copy

import pytest

from tests.builders import RELAY, RELAY_RULES, episode, errors_of, spec, warnings_of
from tests.installation import preset
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.validation.checking import check

GAME = preset("ppo-tic-tac-toe")


def game(**changes):
    return changed(copy.deepcopy(GAME), {path.replace("__", "."): v for path, v in changes.items()})


def relay(rules=RELAY_RULES, trained=None, **top):
    return spec(
        env=RELAY, top={"mapping": rules, **top}, multi_agent={"policies_to_train": trained}
    )


def test_a_module_per_agent_is_named_after_it_and_has_its_spaces():
    checked = check(relay([{"agents": "*", "module_per_agent": True}], ["pacer"]))
    assert checked.valid_spec().modules == ["pacer", "starter", "anchor"]
    assert checked.spec.to_data()["mapping"] == [{"agents": "*", "module_per_agent": True}]


def test_frozen_and_random_modules_and_snapshots_do_not_learn():
    assert check(GAME).valid_spec().trained == ["main"]
    assert check(relay(modules={"steady": "frozen"})).valid_spec().trained == ["sprinter"]


def test_policies_to_train_may_be_empty_or_null_and_names_only_modules():
    assert "nothing learns" in warnings_of(relay(trained=[]))["multi_agent.policies_to_train"]
    assert check(relay(trained=None)).valid_spec().trained == ["steady", "sprinter"]
    assert "nobody" in errors_of(relay(trained=["nobody"]))["multi_agent.policies_to_train"]


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        (relay(RELAY_RULES[:1]), "mapping", "No rule covers starter, anchor."),
        (relay(modules={"spare": "frozen"}), "mapping", "No agent reaches the module spare."),
        (relay([r | {"swap": True} for r in RELAY_RULES]), "mapping", "unlike spaces"),
        (relay([RELAY_RULES[0] | {"swap": True}, RELAY_RULES[1]]), "mapping.0", "no one to swap"),
        (
            relay(modules={"steady": {"kind": "fixed", "action": 3}}),
            "modules.steady",
            "Discrete(3)",
        ),
        (relay(modules={"steady": "frozn"}), "modules.steady", "Did you mean frozen?"),
        (
            relay(modules={"steady": {"model_config": {"fcnet_hidens": [8]}}}),
            "modules.steady",
            "fcnet_hiddens?",
        ),
        (
            relay(modules={"steady": {"kind": "random", "checkpoint": 1}}),
            "modules.steady",
            "no network",
        ),
        (
            relay(trained=["steady"], modules={"steady": "frozen"}),
            "multi_agent.policies_to_train",
            "frozen",
        ),
        (relay(matchups={"teams": {"a": "pacer", "b": "x*"}}), "matchups.teams", "team b"),
        (relay(self_play={"module": "steady", "against": "sprinter"}), "mapping", "unlike spaces"),
        (game(self_play__against=None), "self_play.against", "first opponent"),
        (game(self_play__against="randm"), "self_play.against", "no module randm"),
        (
            game(self_play__module="random", self_play__against="main"),
            "self_play.module",
            "not learn",
        ),
        (
            game(mapping=[{"agents": "*", "choose": {"main": 1, "random": 1}, "together": True}]),
            "matchups.teams",
            "never meet",
        ),
        (spec(top={"modules": {"a": "random"}}), "modules", "one agent"),
    ],
)
def test_a_lineup_that_cannot_work_is_refused_by_name(data, path, words):
    assert words in errors_of(data)[path]


def test_a_rule_that_applies_to_no_agent_is_pointed_out():
    assert "no agent" in warnings_of(relay([*RELAY_RULES, RELAY_RULES[0]]))["mapping.2"]


def games(data, *agents, **options):
    return Spec(data).referee.games(episode(agents=agents, **options).agents)


def test_a_team_scores_the_mean_of_its_agents():
    rules = [{"agents": "h*", "module": "hunter"}, {"agents": "*", "module": "prey"}]
    played = ("h1", "hunter", 2), ("h2", "hunter", 2), ("p", "prey", 3)
    assert games({"mapping": rules}, *played) == [("hunter", "prey", -1)]


def test_named_teams_leave_others_out_and_credit_each_of_their_modules():
    data = {"matchups": {"teams": {"blue": "b*", "red": "r*"}}}
    played = ("r1", "x", 1), ("r2", "y", 1), ("b", "z", 0.1 + 0.2 + 0.7), ("umpire", "u", 9)
    assert games(data, *played) == [("z", "x", 0), ("z", "y", 0)]


def test_a_game_may_be_decided_by_a_number_in_the_info():
    data = {"mapping": [{"agents": "*", "module_per_agent": True}], "matchups": {"score": "goals"}}
    played = ("a", "a", 5), ("b", "b", 1)
    assert games(data, *played, info={"goals": 2}) == [("a", "b", 0)]
    assert games(data, *played) == []
