"""Learners that write down what they are given."""

import json
import time

from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner


def note(learner, value):
    with open(learner.config.learner_config_dict["notes"], "a") as notes:  # noqa: PTH123
        print(json.dumps(value), file=notes)


class Slow:
    def before_gradient_based_update(self, *, timesteps):
        super().before_gradient_based_update(timesteps=timesteps)
        note(
            self, [timesteps[key] for key in ("batch_number", "batches_behind", "batch_env_steps")]
        )
        time.sleep(0.3)
        if timesteps["batch_number"] >= self.config.learner_config_dict.get("breaks_at", 1e9):
            raise ValueError("The learner broke.")


class SlowImpala(Slow, IMPALATorchLearner):
    pass


class SlowAppo(Slow, APPOTorchLearner):
    pass


class Marks:
    """An observation's last number says which client sent it."""

    def compute_loss_for_module(self, *, batch, **rest):
        note(self, batch["obs"][:, -1].unique().tolist())
        return super().compute_loss_for_module(batch=batch, **rest)


class MarksPpo(Marks, PPOTorchLearner):
    pass


class MarksDqn(Marks, DQNTorchLearner):
    pass
