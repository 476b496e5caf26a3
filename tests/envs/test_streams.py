"""Each environment has a stream of random numbers of its own."""

from collections import Counter

import numpy as np
import pytest
from gymnasium.spaces import Box

from tests.builders import tiny
from tests.envs import worlds
from tests.envs.worlds import PER_AGENT, Game, Solo
from trainer.job import wiring
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.validation.checking import check

EIGHT = {"env_runners.num_envs_per_env_runner": 8, "env_runners.num_env_runners": 2}


class OwnGenerator(Solo):
    def observe(self):
        return self.np_random.random(2, np.float32)


class GlobalGenerator(Solo):
    def observe(self):
        return np.float32(np.random.random(2))


def config_of(spec, agents, seed):
    """As a downloaded script makes it. A job's also counts episodes, which takes a Ray."""
    wiring.complete(config := algorithm_config(spec, seed), spec, agents)
    return config


def starts_in(chunks):
    chunks = (getattr(chunk, "agent_episodes", {"a": chunk})["a"] for chunk in chunks)
    return [chunk.get_observations(0).tobytes() for chunk in chunks if not chunk.t_started]


def starts_of(config, **sampling):
    """Returns the start states of two training runners and two evaluation runners."""
    starts = []
    for role in (config, config.get_evaluation_config_object()):
        for index in (1, 2):
            runner = worlds.runner_for(role, worker_index=index)
            for _ in range(2):
                starts += starts_in(runner.sample(**sampling))
            runner.stop()
    return starts


def repeated(starts):
    assert len(starts) >= 60
    return sum(count for count in Counter(starts).values() if count > 1)


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
@pytest.mark.parametrize("sampling", [{"num_timesteps": 200}, {"num_episodes": 8}], ids=str)
def test_no_two_runners_or_neighbouring_seeds_share_a_start_state(mode, sampling):
    runners = {"num_env_runners": 2, "num_envs_per_env_runner": 8, "gym_env_vectorize_mode": mode}
    checked = check(tiny("CartPole-v1", env_runners=runners))

    def starts(seed):
        return starts_of(config_of(checked.spec, checked.agents, seed), **sampling)

    first = starts(0)
    assert repeated(first + starts(1) + starts(2)) == 0
    assert starts(0) == first


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda: Game(a=OwnGenerator()), {"mapping": PER_AGENT}),
        (lambda: Solo(Box(0, 1, (2,))), {}),
        (GlobalGenerator, {}),
        (GlobalGenerator, {"env_runners.gym_env_vectorize_mode": "async"}),
    ],
    ids=["several agents", "a space's generator", "NumPy's generator", "NumPy's, in forks"],
)
def test_whatever_an_environment_draws_from_is_its_own_and_repeats(make, values):
    def starts(seed):
        two = {"env_runners.num_envs_per_env_runner": 2}
        config = config_of(*worlds.spec_for(make, "PPO", EIGHT | values | two), seed)
        return starts_of(config, num_episodes=4)

    first = starts(0)
    assert repeated(first + starts(1)) == 0
    assert starts(0) == first


def test_environments_that_are_made_anew_after_a_failure_have_new_streams():
    config = config_of(*worlds.spec_for(OwnGenerator, "PPO", EIGHT), 0)

    def starts():
        runner = worlds.runner_for(config, worker_index=1)
        found = []
        for _ in range(8):
            found += starts_in(runner.sample(num_timesteps=8))
            runner.make_env()
        return found

    first = starts()
    assert repeated(first) == 0
    assert starts() == first
