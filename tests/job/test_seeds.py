"""A seed repeats a synchronous run exactly."""

import json

import pytest

from tests.installation import with_own_ray
from trainer.spec.paths import spec_from
from trainer.spec.validation.checking import check

pytestmark = pytest.mark.ray

ENV, RUNNERS = "environment.env", "env_runners.num_env_runners"
BUFFER = "training.replay_buffer_config.type"
COMMON = {
    ENV: "CartPole-v1",
    RUNNERS: 0,
    "rl_module.model_config.fcnet_hiddens": [8],
    "training.train_batch_size_per_learner": 16,
    "stop.iterations": 2,
}
PPO = COMMON | {
    "algorithm": "PPO",
    "training.train_batch_size_per_learner": 120,
    "training.minibatch_size": 40,
    "training.num_epochs": 2,
    "env_runners.num_envs_per_env_runner": 2,
    "evaluation.evaluation_interval": 1,
    "evaluation.evaluation_duration": 2,
    "stop.iterations": 3,
}
REPLAY = COMMON | {
    "training.num_steps_sampled_before_learning_starts": 30,
    "reporting.min_sample_timesteps_per_iteration": 30,
}
DQN, SAC = REPLAY | {"algorithm": "DQN"}, REPLAY | {"algorithm": "SAC"}
HANDS = {
    ENV: "pettingzoo:classic/rps-v2",
    "environment.env_config": {"max_cycles": 4},
    "mapping": [{"agents": "*", "choose": {"x": 1, "y": 1}}],
}
WITH_RANDOM = {
    "mapping": [{"agents": "*", "choose": {"x": 1, "y": 1, "rng": 1}}],
    "modules": {"rng": {"kind": "random"}},
}
LOCAL = {
    "PPO, with rules that draw": PPO | HANDS | WITH_RANDOM,
    "DQN": DQN,
    "DQN, with several agents": DQN | HANDS | {BUFFER: "MultiAgentEpisodeReplayBuffer"},
    "SAC": SAC | {ENV: "Pendulum-v1", "environment.env_config": {"max_episode_steps": 10}},
}
REMOTE = {
    "PPO, on remote runners": PPO | HANDS | {RUNNERS: 2, "observations.normalize": True},
    "DQN, on remote runners": DQN | {RUNNERS: 2, BUFFER: "EpisodeReplayBuffer"},
}


def outcomes_of(folder, twice, restarted):
    def specs(cases):
        return {name: check(spec_from(case)).valid_spec().to_data() for name, case in cases.items()}

    request = folder / "request.json"
    request.write_text(json.dumps({"twice": specs(twice), "restarted": specs(restarted)}))
    as_in_a_job = {"PYTHONHASHSEED": "0"}
    return with_own_ray(["-m", "tests.job.seeded"], request, environment=as_in_a_job)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("seeded")
    if not pytestconfig.getoption("full"):
        return outcomes_of(folder, LOCAL, {})
    one_runner = PPO | {RUNNERS: 1, "evaluation.evaluation_interval": None}
    return outcomes_of(folder, LOCAL | REMOTE, {"restarted": one_runner})


@pytest.mark.parametrize(
    "name", [*LOCAL, *(pytest.param(name, marks=pytest.mark.full) for name in REMOTE)]
)
def test_a_seed_gives_the_same_episodes_losses_and_weights(outcomes, name):
    first, second = outcomes[name]
    _, episodes, losses = first["iterations"][-1]
    assert episodes
    assert losses
    assert first == second


@pytest.mark.full
def test_a_restarted_runner_does_not_play_its_first_episodes_again(outcomes):
    starts = [tuple(start) for life in outcomes["restarted"] for start in life]
    assert len(set(starts)) == len(starts) == 12
