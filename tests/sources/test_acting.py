"""An export's function and a server's actor, against RLlib's runner with a user's own config."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import (
    FlattenObservations,
    MeanStdFilter,
    PrevActionsPrevRewards,
)
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    MultiAgentObservationPreprocessor,
)
from ray.rllib.env.env_runner import EnvRunner

from trainer import ray_internals
from trainer.envs.agents import SINGLE_AGENT, Agent
from trainer.envs.wrappers.playback import Playback
from trainer.external.acting import Actor
from trainer.job import source_wiring, wiring
from trainer.job.export.policy import Policy
from trainer.spec.model import Spec
from trainer.user_code import CodeError

SPEC = Spec({"source": {"script": "mine.py"}})
VECTOR, NARROW = Box(20, 90, (3,)), Box(0.01, 0.02, (2,))
NESTED = Dict(a=Tuple([Discrete(3), VECTOR]), b=MultiDiscrete([2, 4]), secret=VECTOR)


class Drawing(gymnasium.Env):
    def __init__(self, sees, does):
        self.observation_space, self.action_space = sees, does
        sees.seed(0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def runner_with(sees, does, connectors, **environment):
    def make(_):
        return Playback(Drawing(sees, does), several=False, max_steps=8, records_turns=True)

    model = {"fcnet_hiddens": [8], "conv_filters": [[4, 2, 2]]}
    config = PPOConfig().environment(make, **environment).rl_module(model_config=model)
    config.env_runners(num_env_runners=0, env_to_module_connector=lambda *_: connectors())
    return wiring.lone_runner(config.debugging(seed=0)), Agent(SINGLE_AGENT, sees, does)


@pytest.mark.parametrize(
    ("sees", "does", "connectors", "environment"),
    [
        (NESTED, NARROW, lambda: [FlattenObservations(), MeanStdFilter()], {}),
        (
            NESTED,
            NARROW,
            lambda: [FlattenObservations(NESTED, NARROW, keys_to_remove=["secret"])],
            {},
        ),
        (VECTOR, NARROW, lambda: [MeanStdFilter(de_mean_to_zero=False, clip_by_value=2)], {}),
        (VECTOR, NARROW, lambda: [MeanStdFilter(de_std_to_one=False, clip_by_value=80)], {}),
        (Box(0, 1, (4, 4, 1)), NARROW, lambda: [FrameStackingEnvToModule(num_frames=3)], {}),
        (VECTOR, NARROW, list, {"normalize_actions": False}),
        (VECTOR, NARROW, list, {"normalize_actions": False, "clip_actions": True}),
        (VECTOR, Box(5, np.inf, (2,)), list, {}),
        (VECTOR, Discrete(3, start=5), list, {}),
    ],
)
def test_they_give_the_actions_that_the_environment_got(sees, does, connectors, environment):
    runner, agent = runner_with(sees, does, connectors, **environment)
    runner.sample(num_episodes=2)
    for connector in ray_internals.connectors_to_module(runner):
        if isinstance(connector, MeanStdFilter):
            ray_internals.learn_statistics(connector, False)
    runner.sample(num_episodes=1, explore=False)
    turns = runner.env.unwrapped.envs[0].get_wrapper_attr("turns")[SINGLE_AGENT]
    assert len(turns) == 8
    policy = Policy(runner, runner.module, SPEC, [agent])
    states = [torch.tensor(port.example[None]) for port in policy.states]
    actor = Actor(runner, runner.module, [agent], is_masked=False, decodes=False)
    (episode := actor.new_episode(agent.id)).add_env_reset(turns[0].observation)
    for turn, following in zip(turns, [*turns[1:], turns[0]], strict=True):
        inputs = map(torch.tensor, policy.inputs_for(agent, turn).values())
        exported, *states = policy(*inputs, *states)
        (decision,) = actor.act([episode], [None], training=False)
        episode.add_env_step(following.observation, decision.action, 0.0)
        assert np.allclose(exported[0].detach(), turn.action, atol=1e-6)
        assert np.allclose(decision.for_client, turn.action, atol=1e-6)


def test_an_export_refuses_a_connector_of_rllibs_that_it_has_no_step_for():
    runner, agent = runner_with(
        VECTOR,
        Discrete(2),
        lambda: [PrevActionsPrevRewards(n_prev_rewards=1), FlattenObservations()],
    )
    with pytest.raises(CodeError, match="PrevActionsPrevRewards cannot be exported"):
        Policy(runner, runner.module, SPEC, [agent])


class AllAtOnce(MultiAgentObservationPreprocessor):
    def preprocess(self, observations, episode):
        return observations


def test_a_server_refuses_a_connector_that_needs_all_agents():
    runner, agent = runner_with(VECTOR, NARROW, lambda: [AllAtOnce()])
    with pytest.raises(CodeError, match="AllAtOnce needs all agents' observations"):
        Actor(runner, runner.module, [agent], is_masked=False)


def test_an_env_runner_of_another_kind_cannot_play():
    with pytest.raises(CodeError, match="EnvRunner is no SingleAgentEnvRunner"):
        wiring.lone_runner(PPOConfig().env_runners(env_runner_cls=EnvRunner))


def test_a_module_that_the_mapping_never_gives_is_refused():
    config = PPOConfig().multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda *_: "a")
    with pytest.raises(CodeError, match="gives no agent to b"):
        source_wiring.played_by(config, "b", (Agent("one", VECTOR, NARROW),))
