"""Each kind of replay buffer, filled by a real run and put into a new Algorithm."""

import pytest

from tests.builders import RELAY, RELAY_RULES
from tests.job.continuing import content_of, delivered
from tests.job.test_algorithms import BUFFER, ENV, values_for
from tests.settings_in_use.observing import in_one_process
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment
from trainer.spec.paths import spec_from

pytestmark = [pytest.mark.ray, pytest.mark.full]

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


def built(spec, checkpoint=None):
    process = AlgorithmActor()
    process.setup(Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets={}))
    process.build([], delivered(process, checkpoint))
    return process


def learns_at_once(process):
    learnt = any(name.endswith("total_loss") for name in process.train()[-1].metrics)
    process.algorithm.stop()
    return learnt


def resumed(spec):
    first = built(spec)
    for _ in range(3):
        first.train()
    checkpoint, buffer = content_of(first.save()), content_of(first.save_buffer())
    found = {"held": first.algorithm.local_replay_buffer.get_num_timesteps()}
    first.algorithm.stop()
    for name, content in (("whole", buffer), ("damaged", buffer[100:])):
        process = built(spec, checkpoint)
        found[name] = [process.restore_buffer(delivered(process, content)), learns_at_once(process)]
    return found


@pytest.fixture(scope="module")
def outcomes():
    """An iteration samples less than the warm-up, and the fourth overfills the buffer."""
    specs = {name: spec_from(values_for(*case) | LONG_WARM_UP) for name, case in CASES.items()}
    with in_one_process():
        return {name: resumed(spec) for name, spec in specs.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_resumed_job_has_its_buffer_and_learns_at_once(outcomes, name):
    said = f"The replay buffer is restored, with {outcomes[name]['held']} env steps."
    assert outcomes[name]["held"] >= 200
    assert outcomes[name]["whole"] == [said, True]


@pytest.mark.parametrize("name", CASES)
def test_with_a_damaged_buffer_it_says_so_and_warms_up_again(outcomes, name):
    said, has_learnt = outcomes[name]["damaged"]
    assert (said.startswith("The replay buffer cannot be read"), has_learnt) == (True, False)
