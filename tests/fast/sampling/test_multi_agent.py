import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.tune.registry import register_env

from tests.fast.sampling.comparing import CALLS, assert_same_as_rllib, examples, runner_of
from tests.fast.sampling.worlds import ACTIONS, AGENTS, Crowd, HalveActions, Witness
from trainer.envs.masking import ReadActionMask, masked
from trainer.fast import sampling
from trainer.job.callbacks import agent_metrics
from trainer.job.callbacks.repairs import RunnerRepairs

GAMES = st.fixed_dictionaries(
    {
        "turns": st.booleans(),
        "late": st.integers(0, 3),
        "leaving": st.sampled_from([0, 0.2]),
        "limit": st.integers(2, 12),
    }
)


def module_for(agent, episode):
    return "left" if agent == AGENTS[0] else "right"


def config_of(algorithm=PPOConfig, connectors=list, model=(), module_class=None, **env_config):
    register_env("crowd", Crowd)
    game = {"turns": False, "late": 2, "leaving": 0.1, "limit": 7}
    env_config = {"observations": "vector", "actions": "choice"} | game | env_config
    modules = {name: RLModuleSpec(module_class) for name in ("left", "right")}
    return (
        algorithm()
        .environment("crowd", env_config=env_config, disable_env_checking=True)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=2, rollout_fragment_length=3)
        .env_runners(env_to_module_connector=lambda *_: connectors())
        .multi_agent(policies=set(modules), policy_mapping_fn=module_for)
        .rl_module(model_config={"fcnet_hiddens": [4], **dict(model)})
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        .callbacks([RunnerRepairs, Witness])
    )


@examples(25)
@given(
    game=GAMES,
    observations=st.sampled_from(["vector", "doubles", "nested"]),
    actions=st.sampled_from(list(ACTIONS)),
    normalises=st.booleans(),
    counting=st.sampled_from(["env_steps", "agent_steps"]),
    runners=st.fixed_dictionaries(
        {
            "num_envs_per_env_runner": st.integers(1, 3),
            "episode_lookback_horizon": st.integers(1, 3),
            "explore": st.sampled_from([True, True, False]),
            "episodes_to_numpy": st.booleans(),
            "batch_mode": st.sampled_from(["truncate_episodes", "complete_episodes"]),
        }
    ),
    calls=CALLS,
)
def test_ppo_samples_as_rllib_does(
    game, observations, actions, normalises, counting, runners, calls
):
    def connectors():
        flattening = [FlattenObservations(multi_agent=True)] if observations == "nested" else []
        return [*flattening, MeanStdFilter(multi_agent=True)] if normalises else flattening

    config = config_of(PPOConfig, connectors, observations=observations, actions=actions, **game)
    assert_same_as_rllib(config.env_runners(**runners).multi_agent(count_steps_by=counting), calls)


@examples(4)
@given(GAMES)
def test_dqn_and_random_actions(game):
    config = config_of(DQNConfig, **game).training(epsilon=[(0, 1.0), (60, 0.1)])
    calls = [{"num_timesteps": 7, "random_actions": True}] * 2 + [{}, {"num_timesteps": 20}]
    assert_same_as_rllib(config, calls)


@examples(4)
@given(GAMES)
def test_action_masks(game):
    def connectors():
        return ReadActionMask(sizes=dict.fromkeys(AGENTS, 3), taken_out=[])

    module_class = masked(DefaultPPOTorchRLModule)
    assert_same_as_rllib(config_of(connectors=connectors, module_class=module_class, **game))


@pytest.mark.parametrize("turns", [False, True])
def test_stateful_modules(turns):
    assert_same_as_rllib(config_of(model={"use_lstm": True, "lstm_cell_size": 4}, turns=turns))


def test_a_users_connector_for_actions():
    config = config_of(actions="bounded")
    assert_same_as_rllib(config.env_runners(module_to_env_connector=lambda *_: HalveActions()))


def test_failing_environments_with_metrics_by_group_of_agents():
    config = config_of(failing=0.04).fault_tolerance(restart_failed_sub_environments=True)
    agent_metrics.limit(config, [])
    assert_same_as_rllib(config)


def test_a_module_that_is_added_later_acts():
    runner = runner_of(config_of())
    sampling.install(runner)
    runner.sample()
    runner.module.add_module("new", RLModuleSpec.from_module(runner.module["left"]).build())
    runner.config.multi_agent(policy_mapping_fn=lambda agent, episode: "new")
    (episode,) = runner.sample(num_episodes=1)
    assert {part.module_id for part in episode.agent_episodes.values()} == {"new"}
