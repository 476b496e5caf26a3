"""What several parts of the fast path have in common."""

import gc
import weakref

import numpy as np
import pytest
import torch
import tree
from ray.rllib.core import DEFAULT_AGENT_ID
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from tests.fast import pairs
from tests.fast.test_algorithms import CONFIGS, built, no_ray  # noqa: F401
from trainer.fast import columns
from trainer.fast.installing import into_learner

pytestmark = pairs.needs_its_ray
DTYPES = (np.float16, np.float32, np.float64, np.int32, np.int64, np.uint8, bool, object, str)


@pytest.mark.parametrize("device", [None, torch.device("cpu")])
def test_arrays_become_the_tensors_that_rllib_makes_of_them(device):
    arrays = [np.array([[1, 0, 2]], dtype) for dtype in DTYPES]
    for values in (*arrays, {"a": arrays[2], "b": (arrays[4],)}, np.float64(1.5)):
        ours, rllibs = columns.to_tensor(values, device), convert_to_torch_tensor(values)
        tree.assert_same_structure(ours, rllibs)
        for one, other in zip(tree.flatten(ours), tree.flatten(rllibs), strict=True):
            assert (one.dtype, one.tolist()) == (other.dtype, other.tolist())


def test_an_episodes_parts_are_listed_by_agent():
    alone, together = SingleAgentEpisode(), MultiAgentEpisode()
    together.add_env_reset(observations={"a": 0, "b": 1})
    assert columns.parts_by_agent(alone) == {DEFAULT_AGENT_ID: alone}
    parts = columns.parts_by_agent(together)
    assert {agent: part.get_observations(0) for agent, part in parts.items()} == {"a": 0, "b": 1}


@pytest.mark.parametrize("compiled", ["complete_update", "forward_train"])
def test_losses_and_updates_step_aside_for_a_compiled_learner(compiled):
    config = CONFIGS["ppo"]()
    learner = config.build_learner(env=config.env(config.env_config))
    setattr(learner, f"_torch_compile_{compiled}", True)
    reasons = into_learner(learner)
    assert reasons["losses"] == reasons["updates"] == "The learner is compiled."


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_an_algorithm_that_its_script_lets_go_of_is_not_kept(name):
    algorithm, fast_path = built(CONFIGS[name](), fast=True)
    algorithm.train()
    assert fast_path.news()[0].not_used == {}
    reference = weakref.ref(algorithm)
    del algorithm
    gc.collect()
    assert reference() is None
