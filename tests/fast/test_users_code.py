"""What a project's own modules, Learners and scripts may do, with the fast path and without."""

import copy
import pickle

import numpy as np
import pytest
import ray
import torch
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.core.rl_module.torch.torch_rl_module import TorchDDPRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer
from ray.train._internal.worker_group import create_executable_class
from torch import nn

from tests.fast import pairs
from tests.fast.pairs import on_drift
from tests.fast.test_algorithms import CONFIGS, built, no_ray  # noqa: F401
from tests.fast.test_updates import assert_same_update, learners_from, transitions
from trainer.fast.reporting import FastPathOfRun

pytestmark = pairs.needs_its_ray


def assert_trains_as_rllib(config, change=lambda learner: None):
    """Returns why parts are not used. `change` is done to both learners before the last update."""
    learners, reasons = learners_from(config)
    for seed in range(3):
        assert_same_update(learners, seed, batch=transitions(config, 8, seed))
        for learner in learners * (seed == 1):
            pairs.seed_all(0)
            change(learner)
    return {part: why for part, why in reasons.items() if why}


def quick_dqn(*, agents=False, module=None, **training):
    config = on_drift(DQNConfig(), agents=agents)
    if module:
        config.rl_module(rl_module_spec=RLModuleSpec(module_class=module))
    return config.training(lr=0.01, tau=0.3, target_network_update_freq=1, **training)


class SharingLearner(DQNTorchLearner):
    def configure_optimizers(self):
        self.module["odd"].encoder = self.module["even"].encoder
        super().configure_optimizers()


def test_an_encoder_that_two_optimizers_share_is_clipped_as_by_rllib():
    config = quick_dqn(agents=True, grad_clip=0.01).learners(learner_class=SharingLearner)
    assert assert_trains_as_rllib(config) == {"optimizer": "Two optimizers share a parameter."}


class SharingSACLearner(SACTorchLearner):
    def configure_optimizers(self):
        self.module["odd"].pi_encoder = self.module["even"].pi_encoder
        super().configure_optimizers()


def test_sac_with_an_encoder_that_modules_share_trains_as_rllib():
    config = on_drift(SACConfig(), "vector", agents=True).training(actor_lr=0.01)
    assert "losses" in assert_trains_as_rllib(config.learners(learner_class=SharingSACLearner))


class PartlyFrozen(DefaultSACTorchRLModule):
    def setup(self):
        super().setup()
        self.qf_encoder.requires_grad_(False)


def test_sac_with_a_partly_frozen_critic_trains_as_rllib():
    config = on_drift(SACConfig(), "vector").training(actor_lr=0.01, critic_lr=0.01)
    config.rl_module(rl_module_spec=RLModuleSpec(module_class=PartlyFrozen))
    assert "losses" in assert_trains_as_rllib(config)


class Tied(DefaultDQNTorchRLModule):
    def setup(self):
        super().setup()
        layer = nn.Linear(3, 3)
        self.af = nn.Sequential(self.af, layer, nn.Tanh(), layer)


def test_a_target_networks_tied_weights_move_once():
    assert assert_trains_as_rllib(quick_dqn(module=Tied)) == {}


def test_a_target_network_follows_a_layer_that_was_replaced():
    def reset_head(learner):
        layers = learner.module[DEFAULT_MODULE_ID].af.net.mlp
        layers[-1] = nn.Linear(layers[-1].in_features, 3)

    assert assert_trains_as_rllib(quick_dqn(), reset_head) == {}


class Annealed(nn.Module):
    scale = 1.0

    def train(self, mode=True):
        self.scale *= 0.5
        return super().train(mode)

    def forward(self, inputs):
        return inputs * self.scale


class WithAnnealed(DefaultDQNTorchRLModule):
    def setup(self):
        super().setup()
        self.af = nn.Sequential(self.af, Annealed())


def test_a_layers_own_train_is_called_for_each_update():
    assert assert_trains_as_rllib(quick_dqn(module=WithAnnealed)) == {}


def test_the_optimizer_says_so_if_rllib_does_all_the_clipping():
    reasons = assert_trains_as_rllib(quick_dqn(grad_clip=0.01, grad_clip_by="value"))
    assert reasons == {"optimizer": "The gradients are clipped by value."}


def test_one_of_several_learners_has_advantages_in_its_batch(tmp_path):
    algorithm, _ = built(CONFIGS["ppo"](), fast=True)
    learner = algorithm.learner_group._learner
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("fake", store=store, rank=0, world_size=1)
    try:
        wrapped = TorchDDPRLModule(learner.module[DEFAULT_MODULE_ID], init_sync=False)
        learner.module.add_module(DEFAULT_MODULE_ID, wrapped, override=True)
        data = TrainingData(episodes=algorithm.env_runner.sample())
        batch = learner._make_batch_if_necessary(training_data=data)
    finally:
        torch.distributed.destroy_process_group()
    assert batch[DEFAULT_MODULE_ID]["advantages"].std() == pytest.approx(1, abs=0.05)


def league():
    return CONFIGS["dqn, by agent steps"]().multi_agent(count_steps_by="env_steps")


def test_a_module_that_is_not_trained_reaches_the_runner_too():
    algorithm, _ = built(league(), fast=True)
    algorithm.train()
    modules = algorithm.learner_group._learner.module
    modules["even"].set_state(modules["odd"].get_state())
    algorithm.train()
    acting = algorithm.env_runner.module["even"].state_dict()
    pairs.assert_alike(acting, {key: modules["even"].state_dict()[key] for key in acting}, 0)


def test_modules_come_and_go_while_the_buffer_holds_their_steps():
    algorithm, fast_path = built(league().multi_agent(policies_to_train=["even", "odd"]), fast=True)
    algorithm.train()
    learner = algorithm.learner_group._learner
    spec = MultiRLModuleSpec.from_module(learner.module)["even"]

    def mapping(agent, *_, **__):
        return "odd" if agent == "b" else "new"

    algorithm.add_module("new", spec, new_agent_to_module_mapping_fn=mapping)
    algorithm.env_runner._needs_initial_reset = True
    algorithm.remove_module("even", new_should_module_be_updated=["even", "odd", "new"])
    learner.compute_losses = None  # RLlib's own loss cannot be called now.
    for _ in range(3):
        result = algorithm.train()
    assert result["learners"]["new"]["num_module_steps_trained"] == 7 * 8
    assert fast_path.news()[0].not_used == {}
    assert algorithm.local_replay_buffer.get_num_timesteps("even") == 0
    assert len(algorithm.local_replay_buffer.arrays.steps["even"].next) == 0


def test_ppo_leaves_out_the_steps_of_a_module_that_has_been_removed():
    algorithm, _ = built(CONFIGS["ppo, two agents"](), fast=True)
    episodes, learner = algorithm.env_runner.sample(), algorithm.learner_group._learner
    learner.remove_module("even", new_should_module_be_updated=["odd"])
    assert learner.update(episodes=episodes).keys() == {"odd", "__all_modules__"}


class Noting(ConnectorV2):
    calls = 0

    def __call__(self, *, batch, **_):
        self.calls += 1
        return batch


@pytest.mark.parametrize(("name", "part"), [("dqn", "replay_buffer"), ("ppo", "batches")])
def test_a_learner_connector_that_is_added_later_is_called_and_named(name, part):
    algorithm, fast_path = built(CONFIGS[name](), fast=True)
    algorithm.train()
    algorithm.learner_group._learner._learner_connector.prepend(noting := Noting())
    algorithm.train()
    assert noting.calls
    assert fast_path.news()[0].not_used == {part: "The learner connector Noting needs episodes."}


def test_a_buffer_that_a_script_holds_from_the_start_is_the_one_that_trains():
    algorithm = CONFIGS["dqn"]().build_algo()
    buffer = algorithm.local_replay_buffer
    fast_path = FastPathOfRun(algorithm, is_wanted=True)
    algorithm.train()
    assert buffer.get_num_timesteps() == 21
    assert list(fast_path.news()[0].not_used) == ["replay_buffer"]


def test_a_method_that_a_script_puts_on_the_buffer_is_called():
    algorithm, given = CONFIGS["dqn"]().build_algo(), []
    algorithm.local_replay_buffer.update_priorities = lambda errors, _: given.append(errors)
    FastPathOfRun(algorithm, is_wanted=True)
    algorithm.train()
    assert len(given) == 4


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_the_buffer_passes_for_rllibs_and_a_copy_is_one(copied):
    algorithm, _ = built(CONFIGS["dqn"](), fast=True)
    algorithm.train()
    assert isinstance(algorithm.local_replay_buffer, PrioritizedEpisodeReplayBuffer)
    twin = copied(algorithm.local_replay_buffer)
    assert type(twin) is PrioritizedEpisodeReplayBuffer
    assert sum(map(len, twin.episodes)) == 21


def test_the_page_learns_of_a_buffer_that_the_script_has_replaced():
    algorithm, fast_path = built(CONFIGS["dqn"](), fast=True)
    algorithm.local_replay_buffer = PrioritizedEpisodeReplayBuffer(50)
    algorithm.train()
    assert list(fast_path.news()[0].not_used) == ["replay_buffer"]


def test_an_algorithm_that_is_set_up_again_for_another_trial_gets_the_parts_again():
    algorithm, fast_path = built(CONFIGS["dqn"](), fast=True)
    algorithm.train()
    (first,) = fast_path.news()
    algorithm.cleanup()
    algorithm.setup(CONFIGS["dqn"]())
    fast_path.begin_another_run()
    assert fast_path.news() == [first]
    algorithm.train()
    assert algorithm.local_replay_buffer.arrays.env_steps == 21
    assert "apply_gradients" in vars(algorithm.learner_group._learner)


class Logging(DQNTorchLearner):
    def compute_loss_for_module(self, *, module_id, batch, **given):
        loss = super().compute_loss_for_module(module_id=module_id, batch=batch, **given)
        errors = self.metrics.stats[module_id]["td_error"].items
        errors[-1] = errors[-1][:, None]
        return loss


def as_actor(kind):
    """Returns the class of which Ray makes an actor's object."""
    return ray.remote(kind).__ray_metadata__.modified_class


@pytest.mark.parametrize(
    ("learner", "not_used"),
    [(DQNTorchLearner, {}), (Logging, {"losses": "Logging has its own compute_loss_for_module."})],
)
def test_runners_learners_and_tunes_algorithms_get_the_parts_as_actors_too(learner, not_used):
    config = CONFIGS["dqn"]().env_runners(env_runner_cls=as_actor(SingleAgentEnvRunner))
    config.learners(learner_class=as_actor(create_executable_class(learner)))
    algorithm = as_actor(DQN)(config)
    fast_path = FastPathOfRun(algorithm, is_wanted=True)
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 21
    assert fast_path.news()[0].not_used == not_used


def test_td_errors_may_be_a_column():
    algorithm, _ = built(CONFIGS["dqn"]().learners(learner_class=Logging), fast=True)
    algorithm.train()
    priorities = algorithm.local_replay_buffer.arrays.steps[DEFAULT_MODULE_ID].priorities.values
    assert len(np.unique(priorities)) > 5
