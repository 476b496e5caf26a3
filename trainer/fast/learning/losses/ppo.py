"""PPO's loss. Only an update's last minibatch is reported, so only its metrics are computed."""

from collections.abc import Callable
from typing import Any

import torch
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.algorithms.ppo import ppo as names
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import ENTROPY_KEY, POLICY_LOSS_KEY, VF_LOSS_KEY
from ray.rllib.utils.torch_utils import explained_variance

from trainer.fast.parts import require_inherited


def install(learner: PPOTorchLearner) -> None:
    require_inherited(learner, PPOTorchLearner, "compute_loss_for_module", "compute_losses")
    loss = _Loss(learner)
    learner.compute_loss_for_module = loss.compute
    learner.after_gradient_based_update = loss.after_update


class _Loss:
    def __init__(self, learner: PPOTorchLearner) -> None:
        self._learner, self._after_update = learner, learner.after_gradient_based_update
        self._unlogged: dict[str, Callable[[], dict[str, torch.Tensor]]] = {}

    def compute(
        self,
        *,
        module_id: str,
        config: AlgorithmConfig,
        batch: dict[str, Any],
        fwd_out: dict[str, Any],
    ) -> torch.Tensor:
        learner = self._learner
        module, rows = learner.module[module_id].unwrapped(), dict(batch.items())
        mask, advantages = rows.get(Columns.LOSS_MASK), rows[Columns.ADVANTAGES]

        def mean(values: torch.Tensor) -> torch.Tensor:
            return values.mean() if mask is None else values.where(mask, 0).sum() / mask.sum()

        now = module.get_train_action_dist_cls().from_logits(fwd_out[Columns.ACTION_DIST_INPUTS])
        ratio = (now.logp(rows[Columns.ACTIONS]) - rows[Columns.ACTION_LOGP]).exp()
        clipped_ratio = ratio.clamp(1 - config.clip_param, 1 + config.clip_param)
        surrogate = torch.min(advantages * ratio, advantages * clipped_ratio)
        gain = surrogate  # The loss of each row, with its sign turned.
        kl = values = value_errors = clipped_errors = None
        if config.use_critic:
            values = module.compute_values(batch, embeddings=fwd_out.get(Columns.EMBEDDINGS))
            value_errors = (values - rows[Columns.VALUE_TARGETS]).square()
            clipped_errors = value_errors.clamp(max=config.vf_clip_param)
            gain = gain.sub(clipped_errors, alpha=config.vf_loss_coeff)
        if coefficient := learner.entropy_coeff_schedulers_per_module[
            module_id
        ].get_current_value():
            gain = gain + coefficient * now.entropy()
        if config.use_kl_loss:
            then = module.get_exploration_action_dist_cls()
            kl = then.from_logits(rows[Columns.ACTION_DIST_INPUTS]).kl(now)
            gain = gain - learner.curr_kl_coeffs_per_module[module_id] * kl

        def metrics() -> dict[str, torch.Tensor]:
            zero = torch.zeros((), device=ratio.device)
            optional = {
                VF_LOSS_KEY: clipped_errors,
                names.LEARNER_RESULTS_VF_LOSS_UNCLIPPED_KEY: value_errors,
                names.LEARNER_RESULTS_KL_KEY: kl,
            }
            return {
                POLICY_LOSS_KEY: -mean(surrogate),
                ENTROPY_KEY: mean(now.entropy()),
                names.LEARNER_RESULTS_VF_EXPLAINED_VAR_KEY: explained_variance(
                    rows[Columns.VALUE_TARGETS], zero if values is None else values
                ),
                **{name: zero if term is None else mean(term) for name, term in optional.items()},
            }

        self._unlogged[module_id] = metrics
        return -mean(gain)

    def after_update(self, *, timesteps: dict[str, Any]) -> None:
        with torch.no_grad():
            for module, metrics in self._unlogged.items():
                self._learner.metrics.log_dict(metrics(), key=module, window=1)
        self._unlogged.clear()
        self._after_update(timesteps=timesteps)
