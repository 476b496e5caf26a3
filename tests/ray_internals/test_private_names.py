"""Each fails when an upgrade of Ray moves a private name that trainer.ray_internals uses."""

from pathlib import Path
from types import SimpleNamespace

import gymnasium
import pytest
import torch
from ray._private.parameter import RayParams
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.module_to_env import NormalizeAndClipActions
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDiagGaussian,
    TorchMultiCategorical,
    TorchMultiDistribution,
)
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.tune import register_env
from ray.tune.trainable import Trainable, trainable

from tests.installation import with_own_ray
from trainer import ray_internals
from trainer.ray_internals import workers


def test_the_job_agents_port_can_be_freed(monkeypatch):
    monkeypatch.setattr(RayParams.__init__, "__defaults__", RayParams.__init__.__defaults__)
    assert RayParams().dashboard_agent_listen_port == 52365
    workers.start_next_node_with(dashboard_agent_listen_port=0)
    assert RayParams().dashboard_agent_listen_port == 0


class Idle(Trainable):
    def step(self):
        return {}


def test_trial_folders_go_where_they_are_told(monkeypatch, tmp_path):
    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", "")
    ray_internals.keep_trial_folders_in(tmp_path)
    assert Path(Idle().logdir).parent == tmp_path


def test_a_trainables_total_time_can_be_set(monkeypatch, tmp_path):
    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", str(tmp_path))
    ray_internals.set_time_total(idle := Idle(), 1000)
    assert 1000 < idle.train()["time_total_s"] == ray_internals.time_total(idle)


def test_a_trainable_knows_its_trial_folder_only_under_tune(monkeypatch, tmp_path):
    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", str(tmp_path))
    assert ray_internals.trial_folder(Idle()) == ""
    storage = SimpleNamespace(
        trial_dir_name="PPO_a1b2c", trial_working_directory=tmp_path, trial_fs_path=tmp_path
    )
    assert ray_internals.trial_folder(Idle(storage=storage)) == "PPO_a1b2c"


@pytest.mark.parametrize("has_several_agents", [False, True])
def test_a_runners_environments_start_from_the_seed_that_it_is_given(has_several_agents):
    def first_observation(seed):
        config = PPOConfig().environment("CartPole-v1")
        if has_several_agents:
            config.environment(make_multi_agent("CartPole-v1"))
            config.multi_agent(policies=["p"], policy_mapping_fn=lambda *_, **__: "p")
        runner = (MultiAgentEnvRunner if has_several_agents else SingleAgentEnvRunner)(
            config=config
        )
        ray_internals.seed_environments(runner, seed)
        return str(runner.sample(num_episodes=1)[0].get_observations(0))

    assert first_observation(1) == first_observation(1) != first_observation(2)


@pytest.mark.parametrize(("env", "is_scaled"), [("CartPole-v1", False), ("Pendulum-v1", True)])
def test_only_continuous_actions_are_still_scaled(env, is_scaled):
    runner = SingleAgentEnvRunner(config=PPOConfig().environment(env))
    ray_internals.spare_discrete_actions(runner)
    assert runner._module_to_env[NormalizeAndClipActions][0].normalize_actions == is_scaled


ON_A_CLUSTER = """
import json, threading, ray
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.impala.impala_learner import BATCHES_PER_AGGREGATION
from trainer import ray_internals

ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
config = IMPALAConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
algorithm = config.learners(num_learners=0, num_aggregator_actors_per_learner=1).build_algo()
(runner,) = ray_internals.remote_runners(algorithm.env_runner_group)
held = ray.get(runner.apply.remote(lambda _: ray_internals.held_resources()))
aggregators = ray_internals.aggregators(algorithm).num_actors()

learner, updates, event = algorithm.learner_group._learner, [], threading.Event()
ray_internals.wrap_thread_updates(learner, lambda _: lambda **call: updates.append(call))
ray_internals.set_update_event(learner, event)
for _ in range(BATCHES_PER_AGGREGATION):
    getattr(learner, ray_internals.LEARNER_QUEUE).put((None, {}), timeout=60)
has_updated = event.wait(60) and bool(updates)
print(json.dumps([held, aggregators, has_updated]), flush=True)
algorithm.stop()
"""


@pytest.mark.ray
@pytest.mark.full
def test_an_algorithms_actors_can_be_found_and_its_learners_thread_can_be_fed():
    assert with_own_ray(["-c", ON_A_CLUSTER]) == [{"CPU": 1.0}, 1, True]


def test_an_episode_keeps_pending_rewards_and_actions_in_private_attributes():
    episode = MultiAgentEpisode()
    episode._hanging_rewards_end["newcomer"] += 0
    ray_internals.settle_newcomers(episode)
    assert not episode._hanging_rewards_end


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


def test_a_runner_can_be_told_of_steps_and_asked_for_its_last_connectors():
    runner = SingleAgentEnvRunner(config=PPOConfig().environment("CartPole-v1"))
    ray_internals.count_sampled(runner, 7, 1)
    assert int(runner.get_metrics()["num_env_steps_sampled"]) == 7
    assert NormalizeAndClipActions in map(type, ray_internals.connectors_to_env(runner))


def test_a_config_gives_its_module_specs_its_model_config_and_its_batch_as_they_were_given():
    spec = RLModuleSpec()
    config = PPOConfig().rl_module(rl_module_spec=spec, model_config={"depth": 2})
    assert ray_internals.module_specs(config)[0] is spec
    assert ray_internals.given_model_config(config) == {"depth": 2}
    assert not ray_internals.has_own_batch_per_learner(config)
    assert ray_internals.has_own_batch_per_learner(config.training(train_batch_size_per_learner=8))


def test_an_environments_name_is_looked_up_in_tune_and_then_in_gymnasium():
    register_env("named-by-a-test", lambda config: config["answer"])
    assert ray_internals.env_creator("named-by-a-test")({"answer": 7}) == 7
    assert ray_internals.env_creator("CartPole-v1")({}).spec.id == "CartPole-v1"


IN_A_GROUP = """
import json, os, ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy as Within
from trainer import ray_internals

@ray.remote(num_cpus=0)
class Child:
    def look(self):
        return [bool(ray.util.get_current_placement_group()), os.getenv("LEVEL"), os.getcwd()]

@ray.remote(num_cpus=1)
class Parent:
    def look(self):
        given = json.dumps({"paths": [], "folder": "/usr"})
        variables = {"LEVEL": "3", "INHERITED_FROM_SOURCE": given}
        ray_internals.start_actors_with(variables, "trainer.sources.workers.inherit")
        with ray_internals.outside_the_placement_group():
            children = [Child.remote()]
        children.append(Child.remote())
        node = ray_internals.connection().address_info["node_id"]
        seen = ray.get([child.look.remote() for child in children])
        return [node == ray.get_runtime_context().get_node_id(), *seen]

ray.init(address="local", num_cpus=1, include_dashboard=False)
within = Within(ray.util.placement_group([{"CPU": 1}]), placement_group_capture_child_tasks=True)
parent = Parent.options(scheduling_strategy=within).remote()
print(json.dumps(ray.get(parent.look.remote())))
"""


@pytest.mark.ray
@pytest.mark.full
def test_an_actor_can_start_others_outside_its_group_with_variables_and_a_setup_hook():
    assert with_own_ray(["-c", IN_A_GROUP]) == [True, [False, "3", "/usr"], [True, "3", "/usr"]]


def test_a_nested_distribution_gives_torchs_own_for_each_part():
    first, second = (TorchCategorical(logits=torch.zeros(1, size)) for size in (2, 3))
    amount = TorchDiagGaussian(torch.zeros(1, 1), torch.ones(1, 1))
    whole = TorchMultiDistribution({"a": TorchMultiCategorical([first, second]), "b": amount})
    assert ray_internals.leaves_of_distribution(whole) == [first, second, amount]
    assert ray_internals.torch_distribution(amount).stddev == 1
