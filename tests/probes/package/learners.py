"""Learners as a user might write them. Each has one bug, except those under "Sound"."""

import torch
from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner


def with_batch(base, change):
    """Returns a Learner that lays what `change` returns over each batch, in its loss."""

    class Changed(base):
        def compute_loss_for_module(self, *, batch, fwd_out, **others):
            changes = change(batch, fwd_out)
            outputs = {key: changes.pop(key) for key in fwd_out if changes.get(key) is not None}
            return super().compute_loss_for_module(
                batch={**batch, **changes}, fwd_out=fwd_out | outputs, **others
            )

    return Changed


def with_optimizer(make, keeps=lambda name: True, rate=None):
    class Own(PPOTorchLearner):
        def configure_optimizers_for_module(self, module_id, config=None):
            named = self.module[module_id].named_parameters()
            weights = [weight for name, weight in named if keeps(name)]
            self.register_optimizer(
                module_id=module_id,
                optimizer=make(weights),
                params=weights,
                lr_or_lr_schedule=rate or config.lr,
            )

    return Own


# The value loss or the optimizer.


class NeverSteps(PPOTorchLearner):
    def apply_gradients(self, gradients_dict):
        pass


NegatedTargets = with_batch(PPOTorchLearner, lambda b, _: {"value_targets": -b["value_targets"]})
IgnoresTheEnd = with_batch(DQNTorchLearner, lambda b, _: {"terminateds": b["terminateds"] & False})

# Backpropagation from the observation.


class Blind(PPOTorchLearner):
    def _update(self, batch):
        for columns in batch.values():
            columns["obs"] = torch.zeros_like(columns["obs"])
        return super()._update(batch)


MeanTarget = with_batch(
    PPOTorchLearner,
    lambda b, _: {
        "value_targets": torch.ones_like(b["rewards"]) * b["rewards"].sum() / b["loss_mask"].sum()
    },
)
LeavesOutTheEncoder = with_optimizer(torch.optim.Adam, lambda name: "encoder" not in name)

# Discounting.

RewardsAsTargets = with_batch(PPOTorchLearner, lambda b, _: {"value_targets": b["rewards"]})
Undiscounted = with_batch(DQNTorchLearner, lambda b, _: {"n_step": b["n_step"] * 0})


class StaleTarget(SACTorchLearner):
    def after_gradient_based_update(self, *, timesteps):
        pass


class UndiscountedImpala(IMPALATorchLearner):
    def compute_loss_for_module(self, *, config, **others):
        config = config.copy(copy_frozen=False).training(gamma=1.0)
        return super().compute_loss_for_module(config=config, **others)


# The advantages or the policy update.

NegatedAdvantages = with_batch(PPOTorchLearner, lambda b, _: {"advantages": -b["advantages"]})
DetachedPolicy = with_batch(
    APPOTorchLearner, lambda _, out: {"action_dist_inputs": out["action_dist_inputs"].detach()}
)
DescendsQ = with_batch(SACTorchLearner, lambda _, out: {"q_curr": -out["q_curr"]})

# Batching, or the policy's use of the observation.


class BlindActor(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, batch, fwd_out, **others):
        blank = self.module[module_id].forward_train({"obs": torch.zeros_like(batch["obs"])})
        fwd_out = fwd_out | {"action_dist_inputs": blank["action_dist_inputs"]}
        return super().compute_loss_for_module(
            module_id=module_id, batch=batch, fwd_out=fwd_out, **others
        )


# Errors.


class Raises(PPOTorchLearner):
    def compute_loss_for_module(self, *, batch, **others):
        return batch["advantage"]


class RaisesInItsThread(IMPALATorchLearner):
    def compute_loss_for_module(self, *, batch, **others):
        return batch["advantage"]


# Sound.


class Decayed(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, **others):
        weights = self.get_parameters(self.module[module_id])
        decay = 1e-4 * sum(weight.square().sum() for weight in weights)
        return super().compute_loss_for_module(module_id=module_id, **others) + decay


OwnLowRate = with_optimizer(torch.optim.Adam, rate=1e-5)
PlainGradients = with_optimizer(torch.optim.SGD)
