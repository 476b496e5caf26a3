"""Environments that are legal and unusual, and those that break their own spaces."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.utils.numpy import flatten_inputs_to_1d_tensor

from tests.envs import worlds
from tests.envs.worlds import LENGTH, PER_AGENT, THREE, Game, Solo, Team
from trainer.envs.agents import agents_in
from trainer.job.driver import failures

SHARED = {"mapping": [{"agents": "*", "module": "shared"}]}
PIXELS = Box(0, 255, (3, 64, 64), np.uint8)


def runner_for(make, values=None, algorithm="PPO"):
    return worlds.runner_for(worlds.config_for(make, algorithm, values))


def returns_in(make, values=None):
    return {episode.get_return() for episode in runner_for(make, values).sample(num_episodes=8)}


@pytest.mark.parametrize(
    ("sees", "does"),
    [
        (worlds.VECTOR, Discrete(3, start=-1)),
        (Box(0, 1, ()), Box(-1, 1, ())),
        (Dict(board=MultiDiscrete(np.full((3, 3), 3)), owned=MultiBinary((3, 3))), THREE),
        (Discrete(3, start=5), Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (2,))),
    ],
    ids=str,
)
def test_every_action_is_legal(sees, does):
    assert returns_in(partial(Solo, sees, does)) == {LENGTH}


@pytest.mark.parametrize(
    ("does", "legal"),
    [
        (Discrete(3, start=-1), {-1, 0, 1}),
        (MultiDiscrete([[3]], start=[[7]]), {7, 8, 9}),
        (MultiBinary(1), {0, 1}),
        (Box(-1, 2, (), np.int8), {-1, 0, 1, 2}),
    ],
    ids=str,
)
def test_every_legal_action_can_be_taken(does, legal):
    taken = set()

    class Noting(Solo):
        def pay(self, action):
            taken.add(action.item())
            return 0

    runner_for(partial(Noting, actions=does)).sample(num_timesteps=100)
    assert taken == legal


def test_a_mask_counts_from_the_start_of_its_space():
    class Masked(Solo):
        def action_masks(self):
            return [0, 1, 0, 1, 0]

        def pay(self, action):
            return float(action.tolist() == [[0], [5]])

    from trainer.envs.adapters import for_rllib
    from trainer.envs.checks.random_play import RandomPlay
    from trainer.envs.masks import with_mask_in_info

    def make():
        return with_mask_in_info(Masked(actions=MultiDiscrete([[3], [2]], start=[[-1], [5]])))

    assert returns_in(make) == {LENGTH}
    RandomPlay(for_rllib(make()), agents_in(make())).play(10, 60)


def test_a_choice_with_a_negative_start_is_one_hot_where_rllib_puts_it():
    """So a network in an earlier checkpoint sees what it was trained on."""
    from trainer.envs.connectors import flattened

    space = Dict(b=Discrete(4, start=-2), a=MultiDiscrete([3, 2], start=[-1, 0]), c=worlds.VECTOR)
    space.seed(0)
    for observation in (space.sample() for _ in range(30)):
        rllibs = flatten_inputs_to_1d_tensor(observation, dict(space), batch_axis=False)
        assert flattened(space, observation).tolist() == rllibs.tolist()


@pytest.mark.parametrize("shape", [(3, 64, 64), (4, 84, 84), (1, 20, 30)])
def test_an_image_with_its_channels_first_reaches_a_cnn_as_scaled_pixels(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)

    class Still(Solo):
        def observe(self):
            return image

    runner = runner_for(partial(Still, Box(0, 255, shape, np.uint8)))
    (episode,) = runner.sample(num_episodes=1)
    first = next(layer for layer in runner.module.modules() if isinstance(layer, torch.nn.Conv2d))
    assert first.in_channels == shape[0]
    assert np.allclose(episode.get_observations(0), image.transpose(1, 2, 0) / 255)


@pytest.mark.parametrize(
    ("shape", "values", "seen"),
    [
        ((64, 64, 3), {}, (64, 64, 3)),
        ((3, 64, 64), {"observations.frame_stack": 2}, (64, 64, 6)),
        ((3, 64, 64), {"observations.channels": "last"}, (12288,)),
        ((32, 20, 20), {"observations.channels": "first"}, (20, 20, 32)),
        ((3, 8, 8), {}, (192,)),
        ((3, 8, 8), {"rl_module.model_config.conv_filters": [[4, 3, 1]]}, (8, 8, 3)),
        ((6, 7, 12), {"rl_module.model_config.conv_filters": [[4, 3, 1]]}, (6, 7, 12)),
    ],
)
def test_which_axis_holds_the_channels(shape, values, seen):
    runner = runner_for(partial(Solo, Box(0, 255, shape, np.uint8)), values)
    assert runner.module.observation_space.shape == seen


def test_sac_on_images_has_a_network_that_fits_in_memory():
    from trainer.spec.validation.network import layers_of

    make = partial(Solo, Box(0, 255, (4, 84, 84), np.uint8), worlds.VECTOR)
    ((_, layers),) = layers_of(*worlds.spec_for(make, "SAC")).values()
    assert any(len(shape) == 4 for shape in layers.values())
    assert sum(map(np.prod, layers.values())) < 200e6


class PaysInArrays(Solo):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, np.array([reward]), np.array([terminated]), truncated, info


@pytest.mark.parametrize("kind", [None, Team, Game])
def test_a_reward_in_an_array_of_one_is_its_number(kind):
    make = (lambda: kind(a=PaysInArrays())) if kind else PaysInArrays
    assert returns_in(make, SHARED if kind else {}) == {LENGTH}


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (worlds.VECTOR, np.array([1, 2])),
        (worlds.VECTOR, [1.0, 2.0]),
        (Dict(at=worlds.VECTOR, gear=THREE), {"at": [1, 2], "gear": 0}),
    ],
)
def test_several_agents_may_observe_whatever_one_agent_may(space, observation):
    class Loose(Solo):
        def observe(self):
            return observation

    assert returns_in(partial(Loose, space)) == {LENGTH}
    assert returns_in(lambda: Game(a=Loose(space)), SHARED) == {LENGTH}


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (Dict(fuel=Box(0, 1, (1,))), {"fuel": 0.5}),
        (THREE, np.array([1])),
        (Box(0, 1, (2, 3)), np.zeros(6)),
    ],
)
def test_several_agents_may_observe_an_array_flat_or_with_a_spare_axis(space, observation):
    class Loose(Solo):
        def observe(self):
            return observation

    assert returns_in(lambda: Game(a=Loose(space)), SHARED) == {LENGTH}


@pytest.mark.parametrize(
    "sees", [worlds.VECTOR, THREE, Box(0, 255, (3, 16, 16), np.uint8)], ids=str
)
def test_the_filters_of_remote_runners_add_up_whatever_they_see(sees):
    from trainer.job.callbacks.connector_states import merged

    def pipeline_of(runner):
        return dict(runner.get_checkpointable_components())["env_to_module_connector"]

    def counts_in(state):
        filters = state["MeanStdFilter"]
        return {agent: filters[agent]["running_stats"][0]["num_pushes"] for agent in filters}

    values = {"mapping": PER_AGENT, "observations.normalize": True}
    config = worlds.config_for(lambda: Game(a=Solo(), b=Solo(sees)), "PPO", values)
    main, *remote = (worlds.runner_for(config) for _ in range(3))
    for rounds in (1, 2):
        for runner in remote:
            runner.sample(num_episodes=1)
        total = merged(pipeline_of(main), [pipeline_of(runner).get_state() for runner in remote])
        for runner in remote:
            pipeline_of(runner).set_state(total)
        seen = dict.fromkeys("ab", rounds * 2 * (LENGTH + 1))
        assert counts_in(total) == counts_in(pipeline_of(main).get_state()) == seen


def reason_for(make, values=None):
    with pytest.raises(Exception) as raised:  # noqa: PT011  (RLlib wraps it)
        runner_for(make, values).sample(num_timesteps=40)
    return failures.explain(raised.value).reason


def test_a_reward_of_several_numbers_is_named():
    class Vector(Solo):
        def pay(self, action):
            return np.ones(2)

    assert reason_for(lambda: Game(a=Solo(), b=Vector()), SHARED) == (
        "At step 1 of an episode, the reward of b is array([1., 1.]), not one number."
    )


class Slips(Solo):
    """Its fourth episode has the given observation at step 2."""

    def __init__(self, space, wrong):
        super().__init__(space)
        self.wrong, self.episodes = wrong, 0

    def observe(self):
        self.episodes += self.t == 1
        return self.wrong if (self.episodes, self.t) == (4, 2) else super().observe()


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize(
    ("space", "wrong", "fault"),
    [
        (worlds.VECTOR, np.zeros(3), "it has the shape (3,), and the space (2,)"),
        (THREE, np.zeros(2, int), "it has the shape (2,), and the space ()"),
        (THREE, None, "it is None, and the space has the shape ()"),
        (Dict(x=PIXELS), {"x": np.zeros((64, 64, 3))}, "['x'] has the shape (64, 64, 3), and the"),
        (Dict(x=THREE), {"y": 0}, "it has the keys ['y'], and the space has the keys ['x']"),
    ],
)
def test_a_late_observation_of_the_wrong_shape_is_named(space, wrong, fault, several):
    def make():
        return Game(a=Solo(), b=Slips(space, wrong)) if several else Slips(space, wrong)

    subject = "the observation of b" if several else "the observation"
    reason = reason_for(make, {"mapping": PER_AGENT} if several else {})
    assert reason.startswith(f"At step 2 of an episode, {subject} is outside its space: {fault}")


def test_an_action_that_is_not_a_number_never_reaches_the_environment():
    runner = runner_for(partial(Solo, actions=worlds.VECTOR))
    for parameter in runner.module.parameters():
        parameter.data.fill_(np.nan)
    with pytest.raises(RuntimeError) as raised:
        runner.sample(num_timesteps=1, explore=False)
    assert "A module gave the action array([nan, nan]" in failures.explain(raised.value).reason


class NamesThemAtReset(Team):
    def __init__(self):
        super().__init__(a=Solo(), b=Solo())
        self.agents = []

    def reset(self, **options):
        self.agents = ["a", "b"]
        return super().reset(**options)


class SharesItsSpaces(Team):
    def __init__(self):
        super().__init__(a=Solo(), b=Solo())
        self.observation_spaces = self.action_spaces = None
        self.observation_space, self.action_space = worlds.VECTOR, THREE


class Unlisted(Game):
    def __init__(self):
        super().__init__(a=Solo(), b=Solo())
        del self.possible_agents


@pytest.mark.parametrize(
    "make", [partial(Team, a=Solo(), b=Solo()), NamesThemAtReset, SharesItsSpaces, Unlisted]
)
def test_agents_will_do_for_possible_agents(make):
    assert [agent.name for agent in agents_in(make())] == ["a", "b"]
    assert returns_in(make, {"mapping": PER_AGENT}) == {2 * LENGTH}


def test_an_agent_that_stops_coming_counts_no_steps():
    class Visited(Game):
        def reset(self, seed=None, options=None):
            first = super().reset(seed, options)
            self.solos = {"host": self.solos["host"]} if runners[1:] else self.solos
            self.agents = list(self.solos)
            return tuple({name: column[name] for name in self.agents} for column in first)

    runners = []
    values = SHARED | {"multi_agent.count_steps_by": "agent_steps"}
    runners.append(runner := runner_for(lambda: Visited(host=Solo(), guest=Solo()), values))
    counts = []
    for _ in range(2):
        runner.sample(num_episodes=1)
        steps = runner.get_metrics()["num_agent_steps_sampled"]
        counts.append({agent: int(count) for agent, count in steps.items()})
        runners.append(runner)
    assert counts == [{"host": LENGTH, "guest": LENGTH}, {"host": LENGTH, "guest": 0}]


class Turns(MultiAgentEnv):
    """The agents of `order` act at each step. Each sees how many turns it has had.

    With `leave`, an agent's episode ends with its last turn.
    """

    def __init__(self, order, leave):
        self.leave = leave
        self.order, self.agents = order, sorted(set().union(*order))
        super().__init__()
        self.observation_spaces = dict.fromkeys(self.agents, Box(0, 99, (1,)))
        self.action_spaces = dict.fromkeys(self.agents, THREE)

    def _seen(self, agents):
        earlier = self.order[: self.t]
        return {a: np.float32([sum(a in turn for turn in earlier)]) for a in sorted(agents)}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self._seen(self.order[0]), {}

    def step(self, actions):
        self.t += 1
        is_over = self.t == len(self.order)
        to_come = set().union(*self.order[self.t :])
        leaving = actions.keys() - to_come if self.leave else set(self.agents if is_over else ())
        seen = self._seen(leaving if is_over else leaving | self.order[self.t])
        ended = dict.fromkeys(leaving, True) | {"__all__": is_over}
        return seen, dict.fromkeys(actions, 1.0), ended, {}, {}


class Counter(TorchRLModule):
    """Its state is how many turns it has had."""

    def get_initial_state(self):
        return {"turns": np.zeros(1, np.float32)}

    def _forward(self, batch, **_):
        turns = batch[Columns.STATE_IN]["turns"]
        assert turns.tolist() == batch[Columns.OBS][:, 0].tolist()
        logits = torch.zeros(len(turns), 1, 3)
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.STATE_OUT: {"turns": turns + 1}}


@settings(max_examples=25)
@given(
    order=st.lists(
        st.sets(st.sampled_from("abc"), min_size=1, max_size=2), min_size=4, max_size=14
    ),
    fragment=st.integers(1, 7),
    envs=st.integers(1, 2),
    leave=st.booleans(),
)
def test_an_agent_keeps_its_memory_while_it_waits_for_its_turn(order, fragment, envs, leave):
    values = SHARED | {
        "code.module": "tests.envs.test_unusual.Counter",
        "rl_module.model_config.max_seq_len": 3,
        "env_runners.num_envs_per_env_runner": envs,
    }
    # The first agents stay to the end: RLlib ends an episode once all that it knows have left.
    runner = runner_for(partial(Turns, [*order, order[0]], leave), values)
    to_learner = runner.config.build_learner_connector(None, None)
    steps = 0
    for _ in range(30 // fragment):
        chunks = runner.sample(num_timesteps=fragment)
        if any(chunk.agent_steps() for chunk in chunks):
            batch = to_learner(rl_module=runner.module, batch={}, episodes=chunks)["shared"]
            assert batch[Columns.STATE_IN]["turns"].tolist() == batch[Columns.OBS][:, 0].tolist()
            steps += int(batch[Columns.SEQ_LENS].sum())
    assert steps >= 10
