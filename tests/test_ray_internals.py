"""Each fails when an upgrade of Ray moves a private name that trainer/ray_internals.py uses."""

import inspect

import gymnasium
import pytest
from ray._private.parameter import RayParams
from ray._raylet import CoreWorker
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import impala_learner
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.module_to_env import NormalizeAndClipActions
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.tune.trainable import trainable

from trainer import ray_internals


def test_the_job_agents_port_can_be_freed(monkeypatch):
    monkeypatch.setattr(RayParams.__init__, "__defaults__", RayParams.__init__.__defaults__)
    assert RayParams().dashboard_agent_listen_port == 52365
    ray_internals.free_job_agent_port()
    assert RayParams().dashboard_agent_listen_port == 0


def test_trial_folders_go_where_the_default_storage_path_says():
    assert "DEFAULT_STORAGE_PATH" in inspect.getsource(trainable.Trainable)


def test_runners_seed_their_environments_from_a_private_attribute():
    for runner in (SingleAgentEnvRunner, MultiAgentEnvRunner):
        assert "self._seed" in inspect.getsource(runner)


@pytest.mark.parametrize(("env", "is_scaled"), [("CartPole-v1", False), ("Pendulum-v1", True)])
def test_only_continuous_actions_are_still_scaled(env, is_scaled):
    runner = SingleAgentEnvRunner(config=PPOConfig().environment(env))
    ray_internals.spare_discrete_actions(runner)
    assert runner._module_to_env[NormalizeAndClipActions][0].normalize_actions == is_scaled


def test_an_actor_can_be_asked_what_it_holds():
    assert hasattr(CoreWorker, "resource_ids")


def test_an_algorithm_keeps_its_aggregators_in_a_private_attribute():
    assert "self._aggregator_actor_manager = None" in inspect.getsource(Algorithm)


def test_an_episode_keeps_pending_rewards_and_actions_in_private_attributes():
    episode = MultiAgentEpisode()
    episode._hanging_rewards_end["newcomer"] += 0
    ray_internals.settle_newcomers(episode)
    assert not episode._hanging_rewards_end


def test_an_algorithm_keeps_its_time_in_a_private_attribute():
    assert "self._time_total += time_this_iter" in inspect.getsource(trainable.Trainable)


def test_a_trainable_knows_its_trial_folder_from_its_storage():
    assert "self._storage = storage" in inspect.getsource(trainable.Trainable)
    assert "self.trial_dir_name = " in inspect.getsource(trainable.StorageContext)


def test_a_learners_rate_can_be_put_at_a_point_of_its_schedule():
    config = PPOConfig().environment("CartPole-v1").training(lr=[[0, 0.01], [100, 0.02]])
    learner = config.build_learner(env=gymnasium.make("CartPole-v1"))
    ray_internals.apply_lr_schedules(learner, 50)
    assert learner.get_optimizer().param_groups[0]["lr"] == pytest.approx(0.015)


@pytest.mark.parametrize("config", [APPOConfig, DQNConfig])
def test_a_learners_last_target_updates_can_be_written(config):
    learner = config().environment("CartPole-v1").build_learner(env=gymnasium.make("CartPole-v1"))
    ray_internals.target_updates(learner)["module"] = 7
    assert ray_internals.target_updates(learner)["module"] == 7


def test_a_runners_filter_can_be_found_and_frozen():
    config = PPOConfig().environment("CartPole-v1")
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())
    runner = SingleAgentEnvRunner(config=config)
    runner.sample(num_timesteps=5)
    normaliser = ray_internals.connectors_to_module(runner)[0]
    ray_internals.learn_statistics(normaliser, False)
    before = str(normaliser.get_state())
    runner.sample(num_timesteps=5)
    assert str(normaliser.get_state()) == before


def test_a_group_keeps_its_runners_in_a_private_attribute():
    assert "self._worker_manager = FaultTolerantActorManager(" in inspect.getsource(EnvRunnerGroup)


def test_a_learners_queue_thread_and_event_are_where_they_were():
    source = inspect.getsource(impala_learner)
    for line in (
        f"in_queue=self.{ray_internals.LEARNER_QUEUE}",
        "self._learner_thread.start()",
        "self._update_method(",
        "self._agg_event.wait()",
    ):
        assert line in source


def test_a_runner_can_be_told_of_steps_and_asked_for_its_last_connectors():
    runner = SingleAgentEnvRunner(config=PPOConfig().environment("CartPole-v1"))
    ray_internals.count_sampled(runner, 7, 1)
    assert int(runner.get_metrics()["num_env_steps_sampled"]) == 7
    assert NormalizeAndClipActions in map(type, ray_internals.connectors_to_env(runner))
