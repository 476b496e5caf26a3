"""The replay buffer of arrays, against RLlib's four buffers with the same episodes."""

import copy
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import tree
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils import replay_buffers

from tests.fast import pairs
from tests.fast.pairs import ACTIONS, OBSERVATIONS
from trainer.fast.replay.buffer import ArrayBuffer
from trainer.fast.replay.priorities import BLOCK, Priorities
from trainer.fast.replay.stand_in import StandIn
from trainer.job.checkpoints import replay_buffer
from trainer.spec.fields.field_overrides import REPLAY_BUFFERS

pytestmark = pairs.needs_its_ray
KINDS = list(REPLAY_BUFFERS.options)
GAMMA, BETA = 0.9, 0.4


def rllibs_of(kind, capacity=200):
    buffer = getattr(replay_buffers, kind)(capacity=capacity, alpha=0.6)
    buffer.rng = np.random.default_rng(0)
    return buffer


def stand_in_of(kind, capacity=200):
    return StandIn(SimpleNamespace(local_replay_buffer=rllibs_of(kind, capacity)))


def played(kind, games, fragment=3, observations="vector", actions="choice"):
    spaces = (OBSERVATIONS[observations], ACTIONS[actions])
    return pairs.chunks_of(games, fragment, *spaces, agents="MultiAgent" in kind)


def key_of(observation):
    return b"".join(np.float32(leaf).tobytes() for leaf in tree.flatten(observation))


def row_of(steps, observation):
    rows = np.flatnonzero(steps.next >= 0)
    seen = (
        tree.map_structure(lambda leaf: leaf[0], steps.observations[row]) for row in rows[:, None]
    )
    return rows[[key_of(one) for one in seen].index(key_of(observation))]


def drawn_by(rllibs, n_step, size=12):
    options = {"gamma": GAMMA, "beta": BETA, "batch_length_T": 0, "sample_episodes": True}
    return rllibs.sample(num_items=size, n_step=n_step, **options)


def assert_same_transitions(arrays, transitions):
    """Looks up each transition that RLlib drew, and returns the rows by module."""
    found = {}
    for drawn in transitions:
        module = drawn.module_id or DEFAULT_MODULE_ID
        steps = arrays.steps[module]
        found.setdefault(module, []).append(row := row_of(steps, drawn.get_observations(0)))
        length = drawn.get_extra_model_outputs("n_step", 0)
        ours = steps.transitions(np.array([row]), np.array([length]), GAMMA, BETA)
        expected = {
            "obs": drawn.get_observations(0),
            "new_obs": drawn.get_observations(1),
            "actions": drawn.get_actions(0),
            "rewards": drawn.get_rewards(0),
            "terminateds": drawn.is_terminated,
            "truncateds": drawn.is_truncated,
            "weights": drawn.get_extra_model_outputs("weights", 0),
            "n_step": length,
        }
        pairs.assert_alike(tree.map_structure(lambda leaf: leaf[0], ours), expected)
    return found


def prioritise(arrays, rllibs, rows_by_module, rng):
    if arrays.alpha is not None:
        for module, rows in rows_by_module.items():
            errors = rng.exponential(2, len(rows))
            rllibs.update_priorities(errors, module)
            arrays.steps[module].update_priorities(np.array(rows), errors)


@pairs.examples(60)
@given(
    kind=st.sampled_from(KINDS),
    games=pairs.games,
    fragment=st.integers(1, 9),
    observations=st.sampled_from(list(OBSERVATIONS)),
    actions=st.sampled_from(list(ACTIONS)),
    n_step=st.sampled_from([1, 2, 3, (1, 4)]),
)
def test_transitions_and_weights_are_rllibs(kind, games, fragment, observations, actions, n_step):
    rllibs, arrays, rng = rllibs_of(kind), ArrayBuffer(rllibs_of(kind)), np.random.default_rng(0)
    if kind == "EpisodeReplayBuffer":
        n_step = 1  # The test below has its longer transitions.
    if "Multi" in kind and actions != "choice":
        fragment = 9  # RLlib's buffer cannot join such actions to a chunk in which an agent waited.
    first = played(kind, [(8, "terminated")], 8, observations, actions)
    spaces = (OBSERVATIONS[observations], ACTIONS[actions])
    later = pairs.chunks_of(games, fragment, *spaces, agents="MultiAgent" in kind, seed=1)
    for sample in (*first, *later):
        arrays.add(sample)
        rllibs.add(copy.deepcopy(sample))
        prioritise(
            arrays, rllibs, assert_same_transitions(arrays, drawn_by(rllibs, n_step, 4)), rng
        )
    assert arrays.get_num_timesteps() == rllibs.get_num_timesteps()


@pytest.mark.parametrize("end", ["terminated", "truncated"])
def test_the_plain_buffer_shortens_a_transition_at_the_episodes_end(end):
    arrays = ArrayBuffer(rllibs_of("EpisodeReplayBuffer"))
    ((episode,),) = played("", [(4, end)], 4)
    arrays.add([episode])
    batch = arrays.draw(DEFAULT_MODULE_ID, 100, 3, GAMMA, 0).batch
    starts = [episode.get_observations().tolist().index(seen) for seen in batch["obs"].tolist()]
    assert set(starts) == {0, 1, 2, 3}
    for row, start in enumerate(starts):
        rewards = episode.get_rewards()[start : start + 3]
        assert batch["n_step"][row] == len(rewards)
        assert batch["rewards"][row] == pytest.approx(rewards @ GAMMA ** np.arange(len(rewards)))
        assert (batch["new_obs"][row] == episode.get_observations(start + len(rewards))).all()
        assert batch["terminateds"][row] == (start > 0 and end == "terminated")


@pytest.mark.parametrize("kind", KINDS)
def test_transitions_are_drawn_as_often_as_by_rllib(kind):
    rllibs, arrays, rng = rllibs_of(kind), ArrayBuffer(rllibs_of(kind)), np.random.default_rng(0)
    for sample in played(kind, [(5, "terminated"), (6, "goes on")]):
        arrays.add(sample)
        rllibs.add(copy.deepcopy(sample))
    prioritise(arrays, rllibs, assert_same_transitions(arrays, drawn_by(rllibs, 1)), rng)
    module, n_step = next(iter(arrays.steps)), 1 if kind == "EpisodeReplayBuffer" else (1, 3)
    ours = list(map(key_of, arrays.draw(module, 20_000, n_step, GAMMA, BETA).batch["obs"]))
    theirs = [
        key_of(drawn.get_observations(0))
        for drawn in drawn_by(rllibs, n_step, 1500)
        if drawn.module_id in (None, module)
    ]
    assert set(ours) == set(theirs)
    for key in set(ours):
        assert ours.count(key) / 20_000 == pytest.approx(theirs.count(key) / 1500, abs=0.025)


@pairs.examples(40)
@given(kind=st.sampled_from(KINDS), games=pairs.games, capacity=st.integers(18, 25))
def test_the_same_episodes_are_evicted(kind, games, capacity):
    rllibs, arrays = rllibs_of(kind, capacity), ArrayBuffer(rllibs_of(kind, capacity))
    spaces = (OBSERVATIONS["vector"], ACTIONS["choice"])
    for seed, game in enumerate(games * 3):
        for sample in pairs.chunks_of([game], 4, *spaces, agents="MultiAgent" in kind, seed=seed):
            arrays.add(sample)
            rllibs.add(copy.deepcopy(sample))
            assert list(arrays.episodes) == [episode.id_ for episode in rllibs.episodes]
    held = [
        e
        for whole in rllibs.episodes
        for e in getattr(whole, "agent_episodes", {0: whole}).values()
    ]
    stored = {key_of(seen) for part in held if len(part) for seen in part.get_observations()[:-1]}
    modules = [module for module, steps in arrays.steps.items() if steps.count]
    drawn = [arrays.draw(module, 2000, 1, GAMMA, BETA).batch["obs"] for module in modules]
    assert set(map(key_of, np.concatenate(drawn))) == stored


@pairs.examples(50)
@given(st.lists(st.tuples(st.integers(0, 3 * BLOCK - 1), st.floats(0.01, 9)), min_size=1))
def test_a_fraction_of_the_priorities_falls_in_its_row(changes):
    priorities = Priorities()
    priorities.grow(3 * BLOCK)
    for row, value in changes:
        priorities.set(np.array([row]), value)
    rows = np.flatnonzero(values := priorities.values)
    middles = (values.cumsum() - values / 2)[rows] / values.sum()
    assert priorities.draw(middles).tolist() == rows.tolist()


def test_episodes_that_are_all_shorter_than_n_step_are_named_as_the_cause():
    arrays = ArrayBuffer(rllibs_of("PrioritizedEpisodeReplayBuffer"))
    arrays.add(*played("", [(2, "terminated")]))
    with pytest.raises(ValueError, match="No episode in the replay buffer has n_step=3 steps"):
        arrays.draw(DEFAULT_MODULE_ID, 4, 3, GAMMA, BETA)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("path", ["arrays, episodes, arrays", "episodes, arrays, arrays, episodes"])
def test_a_file_of_either_buffer_fills_the_other(kind, path, tmp_path):
    makers = [stand_in_of if name == "arrays" else rllibs_of for name in path.split(", ")]
    rllibs, stand_in, rng = rllibs_of(kind, 25), stand_in_of(kind, 25), np.random.default_rng(0)
    spaces = (OBSERVATIONS["nested"], ACTIONS["choice" if "Multi" in kind else "nested"])
    for seed, end in enumerate(["terminated", "truncated"] * 2 + ["goes on"]):
        for sample in pairs.chunks_of([(7, end)], 3, *spaces, agents="Multi" in kind, seed=seed):
            stand_in.add(sample)
            rllibs.add(copy.deepcopy(sample))
    drawn = assert_same_transitions(stand_in.arrays, drawn_by(rllibs, 1))
    prioritise(stand_in.arrays, rllibs, drawn, rng)
    buffer = stand_in if makers[0] is stand_in_of else rllibs
    for make in makers[1:]:
        replay_buffer.write(buffer, tmp_path / "buffer.zip")
        replay_buffer.read(buffer := make(kind, 25), tmp_path / "buffer.zip")
        assert (buffer.get_num_timesteps(), buffer.get_added_timesteps()) == (21, 35)
        if isinstance(buffer, StandIn):
            assert_same_transitions(buffer.arrays, drawn_by(rllibs, 1, 40))
        else:
            assert_same_transitions(stand_in.arrays, drawn_by(buffer, 1, 40))
    for sample in pairs.chunks_of([(9, "terminated")], 3, *spaces, agents="Multi" in kind, seed=9):
        buffer.add(sample)
    assert buffer.get_num_timesteps() == 23


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "Prioritized" in kind])
def test_the_file_of_a_larger_buffer_leaves_each_step_its_priority(kind, tmp_path):
    larger, rng = stand_in_of(kind), np.random.default_rng(0)
    larger.add(played(kind, [(5, "terminated")] * 4, fragment=5)[0])
    for steps in larger.arrays.steps.values():
        rows = np.flatnonzero(steps.next >= 0)
        steps.update_priorities(rows, rng.random(len(rows)))
    replay_buffer.write(larger, tmp_path / "buffer.zip")
    replay_buffer.read(smaller := rllibs_of(kind, 12), tmp_path / "buffer.zip")
    larger.capacity = 12
    larger.add([])
    assert smaller.get_num_timesteps() == 10
    assert_same_transitions(larger.arrays, drawn_by(smaller, 1, 40))


def test_the_last_step_of_a_module_that_had_many_is_found():
    arrays = ArrayBuffer(rllibs_of("EpisodeReplayBuffer"))
    arrays.add(*played("", [(1, "terminated")]))
    arrays.steps[DEFAULT_MODULE_ID].grow(1 << 20)
    assert arrays.draw(DEFAULT_MODULE_ID, 64, 1, GAMMA, BETA).rows.tolist() == [0] * 64


def test_an_image_is_stored_once_and_is_not_copied_to_be_saved(tmp_path):
    image = pairs.Box(0, 255, (84, 84, 4), np.uint8)
    stand_in = stand_in_of("EpisodeReplayBuffer", capacity=500)
    for sample in pairs.chunks_of([(250, "terminated")] * 2, 5, image, ACTIONS["choice"]):
        stand_in.add(sample)
    (stored,) = stand_in.arrays.steps[DEFAULT_MODULE_ID].observations.leaves
    assert stored.nbytes < 1.25 * 500 * 84 * 84 * 4
    tracemalloc.start()
    try:
        replay_buffer.write(stand_in, tmp_path / "buffer.zip")
        assert tracemalloc.get_traced_memory()[1] < 0.4 * stored.nbytes
    finally:
        tracemalloc.stop()
