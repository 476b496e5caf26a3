"""Each action that an environment receives is in its space, or the spec is refused by name."""

import math
from functools import partial

import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.envs import drawn_spaces as drawn
from tests.envs import worlds
from tests.envs.worlds import LENGTH, PER_AGENT, Game, Solo, Team
from trainer.spec.problems import SpecError

observations = drawn.nested(drawn.arrays) | drawn.images
actions = drawn.nested(drawn.arrays)
ACTIONS = {
    "PPO": actions,
    "APPO": actions,
    "IMPALA": actions,
    "DQN": drawn.discretes,
    "SAC": drawn.boxes() | drawn.discretes,
}
options = st.fixed_dictionaries(
    {
        "env_runners.num_envs_per_env_runner": st.integers(1, 2),
        "environment.normalize_actions": st.booleans(),
        "observations.normalize": st.booleans(),
        "observations.frame_stack": st.integers(1, 2),
    }
)

few = settings(max_examples=15)


def played(runner, agents=1):
    """Returns episodes in which it explored, having checked those and some greedy ones."""
    for explore in (False, True):
        episodes = runner.sample(num_episodes=2, explore=explore)
        assert [episode.get_return() for episode in episodes] == [agents * LENGTH] * 2
    return episodes


@pytest.mark.parametrize("algorithm", ACTIONS)
@few
@given(data=st.data(), sees=observations, values=options)
def test_one_agents_actions_are_in_its_space(algorithm, data, sees, values):
    make = partial(Solo, sees, data.draw(ACTIONS[algorithm]))
    played(worlds.runner_for(worlds.config_for(make, algorithm, values)))


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
@few
@given(data=st.data(), kind=st.sampled_from([Team, Game]), values=options)
def test_several_agents_actions_are_each_in_their_space(algorithm, data, kind, values):
    pairs = {name: data.draw(st.tuples(observations, ACTIONS[algorithm])) for name in "ab"}

    def make():
        return kind(**{name: Solo(*pair) for name, pair in pairs.items()})

    config = worlds.config_for(make, algorithm, values | {"mapping": PER_AGENT})
    played(worlds.runner_for(config), agents=2)


@few
@given(sees=observations, does=actions, values=options, lstm=st.booleans(), several=st.booleans())
def test_ppo_learns_from_any_spaces(sees, does, values, lstm, several):
    def make():
        return Game(a=Solo(sees, does), b=Solo()) if several else Solo(sees, does)

    memory = {"rl_module.model_config.use_lstm": lstm, "rl_module.model_config.lstm_cell_size": 4}
    values = values | memory | ({"mapping": PER_AGENT} if several else {})
    config = worlds.config_for(make, "PPO", values)
    runner = worlds.runner_for(config)
    losses = worlds.losses_of(worlds.learner_for(config, runner), played(runner, 1 + several))
    assert len(losses) == 1 + several
    assert all(map(math.isfinite, losses))


@few
@given(does=actions, scales=st.booleans())
def test_random_and_fixed_modules_act_in_any_space(does, scales):
    does.seed(0)
    fixed = does.sample()

    class Expectant(Solo):
        def pay(self, action):
            pairs = zip(tree.flatten(action), tree.flatten(fixed), strict=True)
            return super().pay(action) * all(np.allclose(*pair, atol=0.01) for pair in pairs)

    plain = tree.map_structure(lambda part: part.tolist(), fixed)
    values = {
        "mapping": PER_AGENT,
        "modules": {"a": {"kind": "random"}, "b": {"kind": "fixed", "action": plain}},
        "environment.normalize_actions": scales,
    }

    def make():
        return Game(a=Solo(actions=does), b=Expectant(actions=does), c=Solo())

    played(worlds.runner_for(worlds.config_for(make, "PPO", values)), agents=3)


@few
@given(sees=observations, does=actions, scales=st.booleans())
def test_an_export_and_a_served_policy_act_as_the_env_runner_does(sees, does, scales):
    from trainer.envs.wrappers.playback import Turn
    from trainer.external.acting import Actor
    from trainer.job.export.policy import Policy

    turns = []

    class Noting(Solo):
        def observe(self):
            self.seen = super().observe()
            return self.seen

        def step(self, action):
            turns.append(Turn(self.seen, {}, action))
            return super().step(action)

    make, values = partial(Noting, sees, does), {"environment.normalize_actions": scales}
    spec, (agent,) = worlds.spec_for(make, "PPO", values)
    runner = worlds.runner_for(worlds.config_for(make, "PPO", values))
    runner.sample(num_episodes=1, explore=False)
    policy = Policy(runner, runner.module, spec, [agent])
    actor = Actor(runner, runner.module, [agent], is_masked=False)
    for turn in turns:
        taken = tree.flatten(turn.action)
        exported = policy(*map(torch.tensor, policy.inputs_for(agent, turn).values()))
        exported = [part[0].detach().numpy() for part in exported]
        assert does.contains(tree.unflatten_as(turn.action, exported))
        (episode := actor.new_episode(agent.id)).add_env_reset(turn.observation)
        (decision,) = actor.act([episode], [None], training=False)
        served = tree.flatten_up_to(turn.action, decision.for_client)
        for parts in zip(taken, exported, served, strict=True):
            assert len(set(map(np.shape, parts))) == 1
            assert np.allclose(np.float64(parts[0]), np.float64(parts[1:]), atol=0.01)
    assert len(turns) == LENGTH


@few
@given(
    part=drawn.shapeless,
    beside=drawn.arrays,
    role=st.sampled_from(["observation", "action"]),
    several=st.booleans(),
)
def test_a_space_of_no_fixed_shape_is_refused_by_name(part, beside, role, several):
    def make():
        solo = Solo(**{f"{role}s": Dict({"fine": beside, "odd": Tuple([part])})})
        return Game(a=Solo(), b=solo) if several else solo

    whose, kind = " of b" if several else "", type(part).__name__
    with pytest.raises(SpecError) as refusal:
        worlds.config_for(make, "PPO", {"mapping": PER_AGENT} if several else {})
    assert f"The {role} space{whose} has a {kind} space at ['odd'][0]" in str(refusal.value)


@pytest.mark.parametrize(
    ("algorithm", "does", "refusal"),
    [
        ("DQN", MultiBinary(2), r"DQN needs Discrete actions, .* MultiBinary\(2\)"),
        ("SAC", MultiDiscrete([2, 2]), "SAC needs Box or Discrete actions"),
        ("BC", Discrete(3, start=1), r"choices from 0, .* Discrete\(3, start=1\)"),
        ("PPO", Dict(), "holds nothing"),
        ("PPO", Box(0, 1, (0,)), "holds nothing"),
    ],
)
def test_actions_that_an_algorithm_cannot_give_are_refused(algorithm, does, refusal):
    with pytest.raises(SpecError, match=refusal):
        worlds.config_for(partial(Solo, actions=does), algorithm)
