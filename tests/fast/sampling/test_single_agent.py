import pickle
from unittest import mock

import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TransformObservation
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.core.distribution.torch.torch_distribution import TorchDistribution
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from tests.fast.sampling.comparing import CALLS, assert_same_as_rllib, examples, runner_of
from tests.fast.sampling.worlds import ACTIONS, AddColumn, HalveActions, Solo, Witness
from trainer.envs.agents import SINGLE_AGENT
from trainer.envs.masking import ReadActionMask, masked
from trainer.fast import sampling
from trainer.fast.parts import StepAside
from trainer.job.callbacks.repairs import RunnerRepairs


def config_of(algorithm=PPOConfig, connectors=list, model=(), **env_config):
    env_config = {"observations": "vector", "actions": "choice", "limit": 6} | env_config
    return (
        algorithm()
        .environment(Solo, env_config=env_config)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=2, rollout_fragment_length=3)
        .env_runners(env_to_module_connector=lambda *_: connectors())
        .rl_module(model_config={"fcnet_hiddens": [4], **dict(model)})
        .callbacks([RunnerRepairs, Witness])
    )


class Noisy(TorchRLModule):
    """Takes any observation, draws its own actions, and has dropout and nested outputs."""

    def setup(self):
        self.dropout, self.scale = torch.nn.Dropout(), torch.nn.Parameter(torch.ones(1))

    def _forward(self, batch, t=-1):
        observations = batch["obs"]["a"] if isinstance(batch["obs"], dict) else batch["obs"]
        total = self.dropout(observations.flatten(1).sum(1, keepdim=True)) * self.scale
        observations.zero_()
        extra = {"step": torch.full((len(total),), t), "both": (total.double(), total > 0)}
        return {"actions": total + torch.randn_like(total), "extra": extra}


@examples(25)
@given(
    observations=st.sampled_from(["vector", "doubles", "choice", "nested"]),
    actions=st.sampled_from(list(ACTIONS)),
    limit=st.integers(1, 9),
    normalises=st.booleans(),
    scaling=st.fixed_dictionaries(
        {"normalize_actions": st.booleans(), "clip_actions": st.booleans()}
    ),
    runners=st.fixed_dictionaries(
        {
            "num_envs_per_env_runner": st.integers(1, 3),
            "episode_lookback_horizon": st.integers(0, 4),
            "explore": st.sampled_from([True, True, False]),
            "episodes_to_numpy": st.booleans(),
            "batch_mode": st.sampled_from(["truncate_episodes", "complete_episodes"]),
        }
    ),
    calls=CALLS,
)
def test_ppo_samples_as_rllib_does(
    observations, actions, limit, normalises, scaling, runners, calls
):
    def connectors():
        flattening = [FlattenObservations()] if observations in ("choice", "nested") else []
        return [*flattening, MeanStdFilter()] if normalises else flattening

    config = config_of(PPOConfig, connectors, observations=observations, actions=actions)
    config.environment(env_config={"limit": limit}, **scaling).env_runners(**runners)
    assert_same_as_rllib(config, calls)


@examples(8)
@given(st.booleans(), st.sampled_from([1, 3]), st.integers(1, 3), CALLS)
def test_dqn_explores_as_rllib_does(dueling, atoms, envs, calls):
    config = config_of(DQNConfig).env_runners(num_envs_per_env_runner=envs)
    config.training(dueling=dueling, num_atoms=atoms, epsilon=[(0, 1.0), (60, 0.1)])
    assert_same_as_rllib(config, calls)


def test_dqn_never_explores_an_action_whose_value_is_minus_infinity():
    runner = runner_of(config_of(DQNConfig).training(dueling=False, epsilon=1.0))
    sampling.install(runner)
    list(runner.module.af.parameters())[-1].data[1] = -torch.inf
    chunks = runner.sample(num_timesteps=80)
    assert {action for chunk in chunks for action in chunk.get_actions()} == {0, 2}


def test_sac_and_random_actions():
    calls = [{"num_timesteps": 9, "random_actions": True}] * 2 + [{}, {"num_episodes": 2}]
    assert_same_as_rllib(config_of(SACConfig, actions="bounded"), calls)


@pytest.mark.parametrize(
    "model",
    [
        {"free_log_std": True, "log_std_clip_param": 0.01},
        {"head_fcnet_hiddens": [3], "log_std_clip_param": 0.01, "vf_share_layers": True},
        {"fcnet_activation": "silu"},
        {"fcnet_use_layernorm": True},
    ],
)
def test_other_networks(model):
    assert_same_as_rllib(config_of(model=model, actions="bounded"))


@pytest.mark.parametrize(
    ("algorithm", "actions"), [(PPOConfig, "choice"), (PPOConfig, "bounded"), (DQNConfig, "choice")]
)
def test_weights_that_have_diverged_raise_torchs_error(algorithm, actions):
    runner = runner_of(config_of(algorithm, actions=actions))
    sampling.install(runner)
    for parameter in runner.module.parameters():
        parameter.data.fill_(torch.nan)
    with pytest.raises(RuntimeError, match=r"probabilit|std"):
        runner.sample()


def test_environments_that_fail_are_restarted():
    config = config_of(failing=0.04).fault_tolerance(restart_failed_sub_environments=True)
    assert_same_as_rllib(config)


def test_observations_of_another_dtype_are_cast_to_their_spaces():
    def make(env_config):
        return TransformObservation(Solo(env_config), np.float64, None)

    assert_same_as_rllib(config_of().environment(make))


def test_a_failure_without_restarts_is_raised():
    runner = runner_of(config_of(failing=1))
    sampling.install(runner)
    with pytest.raises(RuntimeError) as raised:
        runner.sample()
    assert "simulator" in str(raised.value.__cause__)


@pytest.mark.parametrize("observations", ["vector", "nested"])
def test_a_users_module(observations):
    config = config_of(observations=observations, actions="unbounded")
    assert_same_as_rllib(config.rl_module(rl_module_spec=RLModuleSpec(Noisy)))


def test_stacked_frames():
    config = config_of(
        connectors=lambda: FrameStackingEnvToModule(num_frames=3),
        observations="image",
        actions="unbounded",
    )
    config.env_runners(episode_lookback_horizon=2).rl_module(rl_module_spec=RLModuleSpec(Noisy))
    assert_same_as_rllib(config)


def test_action_masks():
    config = config_of(connectors=lambda: ReadActionMask(sizes={SINGLE_AGENT: 3}, taken_out=[]))
    config.rl_module(rl_module_spec=RLModuleSpec(masked(DefaultPPOTorchRLModule)))
    assert_same_as_rllib(config)


def test_a_stateful_module():
    assert_same_as_rllib(config_of(model={"use_lstm": True, "lstm_cell_size": 4}))


def test_a_users_connectors_on_both_sides():
    config = config_of(connectors=AddColumn, actions="bounded")
    assert_same_as_rllib(config.env_runners(module_to_env_connector=lambda *_: HalveActions()))


def test_a_callback_that_is_a_function_or_is_added_later():
    steps, late = [], Witness()
    runner = runner_of(config_of().callbacks(on_episode_step=lambda **kwargs: steps.append(1)))
    sampling.install(runner)
    first = sum(map(len, runner.sample()))
    runner._callbacks.append(late)
    second = sum(map(len, runner.sample()))
    assert len(steps) == first + second
    assert sum(event[0] == "step" for event in late.seen if event) == second


@pytest.mark.parametrize(
    ("algorithm", "actions"), [(PPOConfig, "choice"), (SACConfig, "bounded"), (DQNConfig, "choice")]
)
def test_a_default_config_uses_none_of_the_slow_parts(algorithm, actions, monkeypatch):
    runner = runner_of(config_of(algorithm, actions=actions))
    sampling.install(runner)
    runner.sample()
    for owner, method in [
        (ConnectorPipelineV2, "__call__"),
        (SyncVectorEnv, "step"),
        (TorchDistribution, "__init__"),
        (torch.nn.Linear, "forward"),
        (torch.nn.Module, "train"),
    ]:
        monkeypatch.setattr(owner, method, None)
    assert sum(map(len, runner.sample(num_timesteps=20))) >= 20


def test_a_wrapper_on_the_vectors_step_is_called():
    runner = runner_of(config_of().env_runners(num_envs_per_env_runner=1))
    sampling.install(runner)
    runner.sample()
    vector = runner.env.unwrapped
    vector.step = mock.Mock(wraps=vector.step)
    runner.sample(num_timesteps=5)
    assert vector.step.call_count >= 5


def _update_in_place(layer, bias):
    layer.bias.data.copy_(bias)


def _replace_data(layer, bias):
    layer.bias.data = bias


def _replace_parameter(layer, bias):
    layer.bias = torch.nn.Parameter(bias)


def _hook(layer, bias):
    layer.register_forward_hook(lambda layer, inputs, output: output + bias)


@pytest.mark.parametrize("change", [_update_in_place, _replace_data, _replace_parameter, _hook])
def test_a_change_to_the_network_acts_at_once(change):
    runner = runner_of(config_of())
    sampling.install(runner)
    runner.sample()
    change(runner.module.pi.net.mlp[-1], torch.tensor([0.0, 0.0, 99.0]))
    assert {action for chunk in runner.sample() for action in chunk.get_actions()} == {2}


def test_installing_twice_counts_once_and_leaves_the_state_rllibs_own():
    runner = runner_of(config_of().callbacks(Witness))
    sampling.install(runner)
    sampling.install(runner)
    chunks = runner.sample()
    metrics = runner.get_metrics()
    assert metrics["num_env_steps_sampled"].peek() == sum(map(len, chunks))
    assert b"trainer" not in pickle.dumps((runner.get_state(), runner.module, chunks, metrics))


def test_it_steps_aside_for_a_runner_with_a_loop_of_its_own():
    class Own(SingleAgentEnvRunner):
        def _sample(self, **_):
            return []

    runner = Own(config=config_of())
    before = dict(vars(runner)), dict(vars(runner.metrics))
    with pytest.raises(StepAside, match="Own has its own _sample"):
        sampling.install(runner)
    assert (vars(runner), vars(runner.metrics)) == before
