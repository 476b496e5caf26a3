"""Imports, and nothing else. A spec can name these classes as they are."""

import ray.rllib.examples.algorithms.classes.vpg  # noqa: F401
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole  # noqa: F401
from ray.rllib.examples.learners.classes import vpg_torch_learner_shared_optimizer  # noqa: F401
from ray.rllib.examples.rl_modules.classes.vpg_using_shared_encoder_rlm import (  # noqa: F401
    SharedEncoder,
    VPGMultiRLModuleWithSharedEncoder,
    VPGPolicyAfterSharedEncoder,
)
