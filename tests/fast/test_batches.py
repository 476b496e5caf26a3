"""PPO's batch from arrays, against the one that RLlib's connectors make of the same episodes."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
import tree
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule

from tests.fast import pairs
from tests.fast.pairs import ACTIONS, OBSERVATIONS
from trainer.envs.connectors import ClipRewards
from trainer.fast.installing import into_learner

pytestmark = pairs.needs_its_ray


class Critic(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.scale = torch.nn.Parameter(torch.tensor(0.7))

    def compute_values(self, batch, embeddings=None):
        leaves = [leaf.reshape(len(leaf), -1).float() for leaf in tree.flatten(batch["obs"])]
        return (torch.cat(leaves, 1).sum(1) * self.scale).sin()


def learner_of(config, modules=(DEFAULT_MODULE_ID,)):
    spaces = {"observation_space": OBSERVATIONS["vector"], "action_space": ACTIONS["choice"]}
    specs = {name: RLModuleSpec(Critic, model_config={}, **spaces) for name in modules}
    learner = config.learner_class(
        config=config, module_spec=MultiRLModuleSpec(rl_module_specs=specs)
    )
    learner.build()
    return learner


@cache
def learners(agents, clips):
    config = PPOConfig().training(gamma=0.9, lambda_=0.8)
    if clips:
        config.learners(learner_connector=lambda *_: ClipRewards(limit=0.5))
    if agents:
        config.multi_agent(policies={"even", "odd"}, policy_mapping_fn=pairs.module_for)
    ours, rllibs = (learner_of(config, tuple(config.policies)) for _ in range(2))
    assert into_learner(ours)["batches"] is None
    return ours, rllibs


@pairs.examples(150)
@given(
    games=pairs.games,
    fragment=st.integers(1, 9),
    observations=st.sampled_from(list(OBSERVATIONS)),
    actions=st.sampled_from(list(ACTIONS)),
    agents=st.booleans(),
    clips=st.booleans(),
)
def test_the_batch_is_rllibs(games, fragment, observations, actions, agents, clips):
    rng = np.random.default_rng(0)

    def outputs():
        return {
            "action_logp": np.float32(rng.normal()),
            "legal": rng.random(3),
            "weights_seq_no": 4,
        }

    spaces = (OBSERVATIONS[observations], ACTIONS[actions])
    samples = pairs.chunks_of(games, fragment, *spaces, agents=agents, outputs=outputs)
    chunks = [chunk for sample in samples for chunk in sample]
    ours, rllibs = (
        learner._make_batch_if_necessary(training_data=TrainingData(episodes=copy.deepcopy(chunks)))
        for learner in learners(agents, clips)
    )
    assert ours.env_steps() == rllibs.env_steps()
    pairs.assert_alike(ours.policy_batches, rllibs.policy_batches, tolerance=1e-4)


def test_a_truncated_episode_bootstraps_and_a_terminated_one_does_not():
    learner, _ = learners(agents=False, clips=False)
    games = [(1, "terminated"), (1, "truncated"), (1, "goes on")]
    (chunks,) = pairs.chunks_of(games, 1, OBSERVATIONS["vector"], ACTIONS["choice"])
    batch = learner._make_batch_if_necessary(training_data=TrainingData(episodes=chunks))
    last_values = np.sin([0.7 * chunk.get_observations(-1).sum() for chunk in chunks])
    expected = [chunk.get_return() for chunk in chunks] + 0.9 * last_values * [0, 1, 1]
    assert batch[DEFAULT_MODULE_ID]["value_targets"][::2].tolist() == pytest.approx(
        expected, abs=1e-5
    )


class Doubling(ConnectorV2):
    def __call__(self, *, batch, episodes, **_):
        for episode in episodes:
            episode.set_rewards(new_data=episode.get_rewards() * 2)
        return batch


def test_it_steps_aside_for_a_connector_that_it_does_not_know():
    learner = learner_of(PPOConfig().learners(learner_connector=lambda *_: Doubling()))
    reasons = into_learner(learner)
    assert reasons["batches"] == "The learner connector Doubling needs episodes."
    assert reasons["optimizer"] is None


def test_a_connector_that_is_added_later_has_its_effect():
    learner = learner_of(PPOConfig())
    into_learner(learner)
    learner._learner_connector.prepend(Doubling())
    ((chunk,),) = pairs.chunks_of([(3, "terminated")], 9, OBSERVATIONS["vector"], ACTIONS["choice"])
    earned = chunk.get_return()
    batch = learner._make_batch_if_necessary(training_data=TrainingData(episodes=[chunk]))
    assert batch[DEFAULT_MODULE_ID]["rewards"].sum() == pytest.approx(2 * earned, abs=1e-5)
