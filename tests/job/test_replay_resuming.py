"""Each kind of replay buffer, filled by a real run and put into a new Algorithm."""

import json

import pytest

from tests.builders import RELAY, RELAY_RULES
from tests.installation import with_own_ray
from tests.job.test_algorithms import BUFFER, ENV, values_for
from trainer.spec.paths import spec_from

pytestmark = pytest.mark.full

SEVERAL = {ENV: RELAY, "mapping": RELAY_RULES}
CASES = {
    "DQN, three steps": ("DQN", {"training.n_step": 3}),
    "DQN, an LSTM": (
        "DQN",
        {"rl_module.model_config.use_lstm": True, BUFFER: "EpisodeReplayBuffer"},
    ),
    "DQN, Tuple observations": ("DQN", {ENV: "Blackjack-v1"}),
    "SAC": ("SAC", {}),
    "several agents": ("DQN", SEVERAL | {BUFFER: "MultiAgentEpisodeReplayBuffer"}),
    "several agents, prioritized": (
        "DQN",
        SEVERAL | {BUFFER: "MultiAgentPrioritizedEpisodeReplayBuffer"},
    ),
}
LONG_WARM_UP = {
    "training.num_steps_sampled_before_learning_starts": 200,
    "training.replay_buffer_config.capacity": 300,
}


@pytest.fixture(scope="module")
def outcomes():
    """An iteration samples less than the warm-up, and the fourth overfills the buffer."""
    specs = {name: spec_from(values_for(*case) | LONG_WARM_UP) for name, case in CASES.items()}
    return with_own_ray(["-m", "tests.job.replay_resuming"], json.dumps(specs))


@pytest.mark.parametrize("name", CASES)
def test_a_resumed_job_has_its_buffer_and_learns_at_once(outcomes, name):
    said = f"The replay buffer is restored, with {outcomes[name]['held']} env steps."
    assert outcomes[name]["held"] >= 200
    assert outcomes[name]["whole"] == [said, True]


@pytest.mark.parametrize("name", CASES)
def test_with_a_damaged_buffer_it_says_so_and_warms_up_again(outcomes, name):
    said, has_learnt = outcomes[name]["damaged"]
    assert (said.startswith("The replay buffer cannot be read"), has_learnt) == (True, False)
