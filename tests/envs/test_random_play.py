"""What a check catches in an environment."""

import math
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from tests.envs.worlds import Solo, Team
from trainer.envs.adapters import for_rllib
from trainer.envs.agents import agents_in
from trainer.envs.checks.random_play import RandomPlay
from trainer.envs.recipe import Recipe
from trainer.envs.registry import make
from trainer.envs.relay import Relay
from trainer.user_code import CodeError

FINE = {"place": np.zeros(2, np.float32), "key": 0}


class Faulty(gymnasium.Env):
    observation_space = Dict({"place": Box(0, 1, (2,)), "key": Discrete(2)})
    action_space = Discrete(2)

    def __init__(self, outcome=(FINE, 0.0, True, False, {})):
        self.outcome = outcome

    def reset(self, *, seed=None, options=None):
        return FINE, {}

    def step(self, action):
        return self.outcome


class OldReset(Faulty):
    def reset(self):
        return FINE


class NoInfo(Faulty):
    def reset(self, **_):
        return FINE


class OldRelay(Relay):
    def step(self, actions):
        return super().step(actions)[:4]


class Endless(Team):
    def step(self, actions):
        observations, rewards, _, truncated, infos = super().step(actions)
        return observations, rewards, {}, truncated, infos


def seeing(**changes):
    return Faulty((FINE | changes, 0.0, False, False, {}))


def played(env, steps=50):
    exercise = RandomPlay(for_rllib(env), agents_in(env))
    exercise.play(steps, 60)
    return exercise


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (
            seeing(place=np.float32([0, 7])),
            r"At step 1, .* \['place'\]\[1\] is 7, and its bounds are 0 to 1",
        ),
        (seeing(place=np.float32([0, math.nan])), r"\[1\] is nan"),
        (seeing(place=np.zeros(3)), r"has the shape \(3,\), and the space \(2,\)"),
        (seeing(key=2), r"\['key'\] is 2, which is not in Discrete\(2\)"),
        (seeing(place=None), r"\['place'\] is None"),
        (Faulty((FINE, math.inf, False, False, {})), "the reward is inf, not a finite number"),
        (Faulty((FINE, None, False, False, {})), "the reward is None"),
        (Faulty((FINE, 0, False, {})), "step returns four values"),
        (gymnasium.wrappers.TimeLimit(Faulty((FINE, 0, False, {})), 5), "step returns four values"),
        (OldRelay(), "step returns four values"),
        (Endless(a=Solo()), "terminated must have the key __all__"),
        (Faulty(None), "must return five values"),
        (OldReset(), "reset is written for the old Gym API"),
        (NoInfo(), r"must return \(observation, info\)"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_breach_of_the_api_is_named(env, cause):
    with pytest.raises(CodeError, match=cause):
        played(env)


def test_doubles_in_a_box_of_floats_are_only_a_warning():
    assert played(seeing(place=np.ones(2))).warnings == [
        "An observation is float64, and its space float32."
    ]


def test_agents_that_come_and_go_are_played_to_each_episodes_end():
    assert played(Relay(length=10), 10 + 11 + 12).episodes == 3


def test_a_turn_based_game_is_played_by_legal_moves_only():
    """An illegal move ends it, and a game of legal ones takes five at least."""
    assert played(make("pettingzoo:classic/tictactoe-v3", {}), 500).episodes <= 500 / 6


class TakesConfig(Faulty):
    def __init__(self, config=None):
        self.size = config["size"]


class PassesItUp(TakesConfig):
    def __init__(self, *given, **options):
        super().__init__(*given, **options)


class TakesKeywords(Faulty):
    def __init__(self, size, colour=None):
        self.size = size


def creator(settings):
    return TakesConfig(settings)


def forwarder(**options):
    return TakesKeywords(**options)


@pytest.mark.parametrize(
    "name", ["TakesConfig", "PassesItUp", "TakesKeywords", "creator", "forwarder"]
)
def test_env_config_is_given_in_the_form_that_the_environment_takes(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    assert Recipe(f"code:mine.{name}").make({"size": 3}).size == 3
