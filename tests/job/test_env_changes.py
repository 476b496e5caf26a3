import math

import gymnasium
import pytest

from trainer.job.callbacks.env_changes import _EnvWatcher


@pytest.mark.parametrize(
    ("before", "after", "is_change"),
    [
        (1.0, 2.0, True),
        (1, True, True),
        (None, "hard", True),
        ([1], [2], True),
        (1.0, 1.0, False),
        (math.nan, float("nan"), False),
        (gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(3), True),
    ],
)
def test_only_what_is_set_between_steps_counts_as_a_change(before, after, is_change):
    vector = gymnasium.make_vec("CartPole-v1", vectorization_mode="sync")
    env, watcher = vector.envs[0].unwrapped, _EnvWatcher(vector, {})
    env.stage = before
    vector.reset()
    watcher.take_snapshot()
    env.stage = after
    vector.step([0])
    assert list(watcher.changes()["attributes"]) == [("CartPoleEnv", "stage")] * is_change
