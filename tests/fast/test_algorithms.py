"""Whole Algorithms on the fast path, beside the same config with RLlib's own parts."""

import re

import numpy as np
import pytest
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer
from ray.tune.utils import flatten_dict

from tests.fast import pairs
from tests.fast.pairs import on_drift
from tests.settings_in_use.observing import in_one_process
from trainer.fast.reporting import FastPathOfRun

pytestmark = pairs.needs_its_ray
_TIMING = re.compile("time|connector|throughput|duration|/sample$|^(config|perf|date|pid)")


@pytest.fixture(autouse=True)
def no_ray():
    with in_one_process():
        yield


def ppo(*, agents=False):
    config = on_drift(PPOConfig(), agents=agents).env_runners(num_envs_per_env_runner=2)
    return config.training(
        train_batch_size_per_learner=60, minibatch_size=25, num_epochs=2, lr=0.003
    )


def off_policy(config, actions="choice", *, agents=False, **training):
    kind = f"{'MultiAgent' if agents else ''}PrioritizedEpisodeReplayBuffer"
    config = on_drift(config, actions, agents=agents).env_runners(rollout_fragment_length=3)
    return config.reporting(min_sample_timesteps_per_iteration=20).training(
        train_batch_size_per_learner=8,
        num_steps_sampled_before_learning_starts=12,
        target_network_update_freq=7,
        replay_buffer_config={"type": kind, "capacity": 30, "alpha": 0.6, "beta": 0.4},
        **training,
    )


CONFIGS = {
    "ppo": ppo,
    "ppo, two agents": lambda: ppo(agents=True),
    "dqn": lambda: off_policy(DQNConfig(), n_step=2),
    "dqn, several updates a sample": lambda: off_policy(DQNConfig(), training_intensity=8),
    "dqn, by agent steps": lambda: off_policy(DQNConfig(), agents=True).multi_agent(
        count_steps_by="agent_steps", policies_to_train=["odd"]
    ),
    "sac": lambda: off_policy(SACConfig(), "vector"),
    "sac, two agents": lambda: off_policy(SACConfig(), "vector", agents=True),
}


def built(config, *, fast):
    algorithm = config.build_algo()
    return algorithm, FastPathOfRun(algorithm, is_wanted=fast)


def weights_of(algorithm):
    return algorithm.learner_group.get_state(components="learner/rl_module")["learner"]["rl_module"]


def trained(config, *, fast):
    algorithm, fast_path = built(config, fast=fast)
    results = [flatten_dict(algorithm.train()) for _ in range(3)]
    assert fast_path.news()[0].not_used == {} or not fast
    return algorithm, {
        k: v for k, v in results[-1].items() if not _TIMING.search(k.replace("lifetime", ""))
    }


@pytest.mark.parametrize("name", ["ppo", "ppo, two agents"])
def test_seeded_ppo_has_rllibs_results_and_weights(name):
    (ours, our_results), (rllibs, results) = (
        trained(CONFIGS[name](), fast=f) for f in (True, False)
    )
    # RLlib's learner adds a step to each chunk, which its local runner then counts too.
    for key in [key for key in results if re.search("episode_len|/agent_steps/", key)]:
        assert our_results.pop(key) <= min(results.pop(key), 9)
    pairs.assert_alike(our_results, results, tolerance=1e-4)
    pairs.assert_alike(weights_of(ours), weights_of(rllibs), tolerance=1e-4)


@pytest.mark.parametrize("name", [name for name in CONFIGS if "ppo" not in name])
def test_dqn_and_sac_have_rllibs_metrics_and_its_counts_of_steps_and_updates(name):
    (ours, our_results), (_, results) = (trained(CONFIGS[name](), fast=f) for f in (True, False))
    # Draws are not counted by agent, and nothing is drawn for a frozen module.
    drawing = re.compile(r"replay_buffer/.*(sample|n_step|utilization)")
    is_multi_agent = ours.config.is_multi_agent
    missing = results.keys() - our_results.keys()
    assert all(is_multi_agent and drawing.match(key) and key[-3:] != "odd" for key in missing)
    assert our_results.keys() <= results.keys()
    counts = re.compile(r"steps_(sampled|trained|added)|target_update|step_calls|learners.*seq_no")
    for key in filter(counts.search, our_results):
        if not (is_multi_agent and key.startswith("replay_buffer")):
            assert our_results[key] == pytest.approx(results[key], nan_ok=True), key
    acting = ours.env_runner.get_state(components="rl_module")["rl_module"]
    for module, weights in weights_of(ours).items():
        for key, tensor in acting.get(module, acting).items():
            assert (tensor == weights[key]).all()


def test_a_learners_metric_is_the_mean_over_the_iterations_updates():
    algorithm, _ = built(CONFIGS["dqn"](), fast=True)
    learner, losses = algorithm.learner_group._learner, []
    update = learner._update

    def noting(batch):
        result = update(batch)
        losses.append(result[1]["default_policy"].item())
        return result

    learner._update = noting
    reported = algorithm.train()["learners"]["default_policy"]["qf_loss"]
    assert len(losses) == 4
    assert reported == pytest.approx(np.mean(losses))


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
@pytest.mark.parametrize("saves_fast", [True, False])
def test_a_checkpoint_of_either_resumes_on_the_other(name, saves_fast, tmp_path):
    first, _ = trained(CONFIGS[name](), fast=saves_fast)
    first.save_to_path(tmp_path)
    assert not any(b"trainer.fast" in file.read_bytes() for file in tmp_path.rglob("*.pkl"))
    second = Algorithm.from_checkpoint(tmp_path)
    FastPathOfRun(second, is_wanted=not saves_fast)
    states = [a.learner_group.get_state(components="learner/optimizer") for a in (second, first)]
    pairs.assert_alike(*states, tolerance=0)
    assert second.train()["training_iteration"] == 4
    with pytest.raises(AssertionError):
        pairs.assert_alike(weights_of(second), weights_of(first))


def test_code_that_reads_the_buffer_gets_rllibs_with_every_step():
    algorithm, fast_path = built(CONFIGS["dqn"](), fast=True)
    algorithm.train()
    held = algorithm.local_replay_buffer
    assert len(held) == 21
    assert "replay_buffer" in fast_path.news()[0].used
    assert sum(map(len, held.episodes)) == 21
    assert type(algorithm.local_replay_buffer) is PrioritizedEpisodeReplayBuffer
    assert fast_path.news()[0].not_used == {
        "replay_buffer": "The run's code uses the buffer's episodes."
    }
    assert algorithm.train()["replay_buffer"]["num_env_steps_sampled"] == 7 * 8
    assert held.get_added_timesteps() == 42


def test_steps_that_were_added_beforehand_are_kept():
    algorithm = CONFIGS["dqn"]().build_algo()
    algorithm.local_replay_buffer.add(algorithm.env_runner.sample(num_timesteps=5))
    FastPathOfRun(algorithm, is_wanted=True)
    algorithm.train()
    assert algorithm.local_replay_buffer.get_added_timesteps() == 26


class Counting(DQN):
    def training_step(self):
        self.metrics.log_value("calls", 1, reduce="sum")
        super().training_step()


def test_an_algorithms_own_training_step_is_called_as_often_as_ever():
    algorithm = Counting(CONFIGS["dqn"]())
    (event,) = FastPathOfRun(algorithm, is_wanted=True).news()
    assert event.not_used == {"replay_buffer": "Counting has its own training_step."}
    assert algorithm.train()["calls"] == 7


def test_switched_off_it_replaces_nothing():
    algorithm, fast_path = built(CONFIGS["dqn"](), fast=False)
    (event,) = fast_path.news()
    assert event.used == []
    assert set(event.not_used.values()) == {"The run has fast_path: false."}
    assert type(algorithm.local_replay_buffer) is PrioritizedEpisodeReplayBuffer
    assert "_update" not in vars(algorithm.learner_group._learner)
    assert fast_path.news() == []
