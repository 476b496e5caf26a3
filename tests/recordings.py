"""Small Parquet data sets of a scripted player, in both of the layouts that RLlib reads."""

import gymnasium
import msgpack
import msgpack_numpy
import pyarrow
import pyarrow.parquet
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from trainer.spec.building.datasets import DataSet


def _played(env_id, episodes):
    env = gymnasium.make(env_id)
    for seed in range(episodes):
        episode = SingleAgentEpisode()
        observation, _ = env.reset(seed=seed)
        episode.add_env_reset(observation)
        while not episode.is_done:
            leans_right = env_id == "CartPole-v1" and observation[2] + observation[3] > 0
            action = int(leans_right) if env_id == "CartPole-v1" else len(episode) % 2
            observation, reward, terminated, truncated, _ = env.step(action)
            episode.add_env_step(
                observation, action, reward, terminated=terminated, truncated=truncated
            )
        yield episode


def write_steps(path, env_id="CartPole-v1", episodes=4):
    rows = [
        {
            "obs": _plain(episode.get_observations(t)),
            "new_obs": _plain(episode.get_observations(t + 1)),
            "actions": episode.get_actions(t),
            "rewards": float(episode.get_rewards(t)),
            "terminateds": episode.is_terminated and t == len(episode) - 1,
            "truncateds": episode.is_truncated and t == len(episode) - 1,
        }
        for episode in _played(env_id, episodes)
        for t in range(len(episode))
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def write_episodes(path, env_id="CartPole-v1", episodes=4):
    states = (each.to_numpy().get_state() for each in _played(env_id, episodes))
    packed = [msgpack.packb(state, default=msgpack_numpy.encode) for state in states]
    pyarrow.parquet.write_table(pyarrow.table({"item": packed}), path)
    return path


def datasets_in(folder):
    """By the names that specs give them."""
    steps = dict.fromkeys(["obs", "new_obs", "actions", "rewards", "terminateds"])
    return {
        "steps": DataSet(str(write_steps(folder / "a.parquet")), steps),
        "lake": DataSet(str(write_steps(folder / "b.parquet", "FrozenLake-v1", 50)), steps),
        "episodes": DataSet(str(write_episodes(folder / "c.parquet")), {"item": None}),
    }


def _plain(observation):
    return observation.tolist() if hasattr(observation, "tolist") else observation
