"""RLlib's own losses for PPO, DQN and SAC, with no pass or operation more than they need."""

from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core.learner.learner import Learner

from trainer.fast.learning.losses import dqn, off_policy, ppo, sac
from trainer.fast.parts import require_uncompiled


def applies_to(learner: Learner) -> bool:
    return isinstance(learner, PPOTorchLearner | DQNTorchLearner)


def install(learner: Learner) -> None:
    require_uncompiled(learner)
    if isinstance(learner, PPOTorchLearner):
        ppo.install(learner)
    else:
        algorithm = sac if isinstance(learner, SACTorchLearner) else dqn
        off_policy.install(learner, algorithm.check, algorithm.backward)
