"""A downloaded script treats an environment's spaces as its run does."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from tests.envs import worlds
from tests.envs.worlds import LENGTH, THREE, VECTOR, Solo
from trainer.envs import registry
from trainer.spec.building.script import script_of
from trainer.spec.model import Spec
from trainer.spec.paths import changed

ID = "Installed-v0"


@pytest.mark.parametrize(
    ("sees", "does", "seen"),
    [
        (VECTOR, Discrete(3, start=-1), (2,)),
        (VECTOR, Box(0, np.inf, (2,)), (2,)),
        (VECTOR, Dict(a=Box(0, 1, (3,)), b=VECTOR), (2,)),
        (MultiDiscrete([[2, 3]], start=[[5, 5]]), THREE, (5,)),
        (Box(0, 255, (3, 64, 64), np.uint8), THREE, (64, 64, 3)),
        (Box(0, 255, (3, 20, 20), np.uint8), Box(0, 1, ()), (20, 20, 3)),
    ],
    ids=str,
)
def test_a_script_for_an_installed_environment_sends_legal_actions(sees, does, seen, monkeypatch):
    make = partial(Solo, sees, does)
    monkeypatch.setitem(gymnasium.registry, ID, gymnasium.envs.registration.EnvSpec(ID, make))
    monkeypatch.setattr(registry, "known_ids", lambda: {ID})
    spec, agents = worlds.spec_for(make)
    script = script_of(Spec(changed(spec.data, {"environment.env": ID})), agents, {}, seed=0)
    exec(script, made := {"__name__": "train"})
    runner = worlds.runner_for(made["config"])
    assert runner.module.observation_space.shape == seen
    for explore in (True, False):
        episodes = runner.sample(num_episodes=3, explore=explore)
        assert [episode.get_return() for episode in episodes] == [LENGTH] * 3
