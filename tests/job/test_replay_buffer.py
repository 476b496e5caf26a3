"""RLlib's four buffers, written to a file and read into a new one."""

import copy
import tracemalloc
import zipfile

import numpy as np
import pytest
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import replay_buffers

from trainer.job.checkpoints import replay_buffer
from trainer.spec.fields.field_overrides import REPLAY_BUFFERS
from trainer.spec.mapping import Mapping, Rule

MAPPING = Mapping((Rule("a", {"left": 1}), Rule("b", {"right": 1})), seed=0)


def alone(rng, steps=10, size=2):
    return SingleAgentEpisode(
        observations=list(rng.random((steps + 1, size))),
        actions=list(rng.integers(2, size=steps)),
        rewards=list(rng.random(steps)),
        terminated=True,
        len_lookback_buffer=0,
    ).to_numpy()


def together(rng, steps=10):
    episode = MultiAgentEpisode(agent_to_module_mapping_fn=MAPPING)
    episode.add_env_reset(observations={agent: rng.random(2) for agent in "ab"})
    for step in range(1, steps + 1):
        episode.add_env_step(
            observations={agent: rng.random(2) for agent in "ab"},
            actions=dict.fromkeys("ab", 1),
            rewards={agent: rng.random() for agent in "ab"},
            terminateds={"__all__": step == steps},
        )
    return episode.to_numpy()


def used(buffer, episodes, seed):
    """Adds each episode, samples three-step returns and sets priorities, as DQN does."""
    rng, drawn = np.random.default_rng(seed), []
    buffer.rng = np.random.default_rng(seed)
    for episode in episodes:
        buffer.add([copy.deepcopy(episode)])
        batch = buffer.sample(
            num_items=8, n_step=3, gamma=0.9, beta=0.4, batch_length_T=0, sample_episodes=True
        )
        drawn += [
            (float(step.get_rewards(0)), float(step.get_extra_model_outputs("weights", 0)))
            for step in batch
        ]
        if isinstance(buffer, replay_buffers.MultiAgentPrioritizedEpisodeReplayBuffer):
            for module in ("left", "right"):
                buffer.update_priorities(rng.random(8), module)
        elif isinstance(buffer, replay_buffers.PrioritizedEpisodeReplayBuffer):
            buffer.update_priorities(rng.random(8))
    return drawn


@pytest.mark.parametrize("kind", REPLAY_BUFFERS.options)
def test_a_restored_buffer_samples_and_evicts_as_the_saved_one_would(kind, tmp_path):
    rng, play = np.random.default_rng(0), together if "MultiAgent" in kind else alone
    saved, restored = (getattr(replay_buffers, kind)(capacity=50) for _ in range(2))
    used(saved, [play(rng) for _ in range(8)], seed=1)
    replay_buffer.write(saved, tmp_path / "buffer.zip")
    replay_buffer.read(restored, tmp_path / "buffer.zip")
    assert (restored.get_num_timesteps(), restored.get_added_timesteps()) == (50, 80)
    later = [play(rng) for _ in range(8)]
    assert used(restored, later, seed=2) == used(saved, later, seed=2)


def test_a_damaged_file_leaves_the_buffer_empty(tmp_path):
    saved, restored = replay_buffers.EpisodeReplayBuffer(), replay_buffers.EpisodeReplayBuffer()
    saved.add(alone(np.random.default_rng(0), size=1000))
    replay_buffer.write(saved, path := tmp_path / "buffer.zip")
    content = bytearray(path.read_bytes())
    content[content.rindex(b"PK\x01\x02") + 16] ^= 1  # Its checksum.
    path.write_bytes(content)
    with pytest.raises(zipfile.BadZipFile):
        replay_buffer.read(restored, path)
    assert restored.get_num_timesteps() == 0


def test_no_second_copy_of_a_buffer_is_held_in_memory(tmp_path):
    saved, restored = replay_buffers.EpisodeReplayBuffer(), replay_buffers.EpisodeReplayBuffer()
    saved.add([alone(np.random.default_rng(seed), size=2000) for seed in range(100)])
    size = sum(episode.get_observations().nbytes for episode in saved.episodes)
    tracemalloc.start()
    try:
        replay_buffer.write(saved, tmp_path / "buffer.zip")
        writing = tracemalloc.get_traced_memory()[1]
        replay_buffer.read(restored, tmp_path / "buffer.zip")
        reading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert writing < 0.25 * size
    assert size < reading < 1.25 * size
