"""Measures one update of one module, by passes of its own before and after it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from ray.rllib.algorithms.impala.impala_learner import IMPALALearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO

from trainer.diagnostics import policy, samples
from trainer.diagnostics.isolation import rewound_generators, undisturbed
from trainer.diagnostics.layers import Activations
from trainer.ray_internals.learners import parts_of, version_of_weights


class MeasuredUpdate:
    """Gathers the statistics in `figures`. Those that do not apply to the module are left out."""

    def __init__(self, learner: Learner, module: str, batch: Mapping[str, Any]) -> None:
        self._module, self._device = learner.module[module].unwrapped(), learner.device
        self._config = learner.config.get_config_for_module(module)
        self._has_fragments = isinstance(learner, IMPALALearner)
        self._rows = samples.sample_of(batch, in_order=self._has_fragments)
        self._is_real = samples.real_steps(self._rows)
        self._parameters = [p for p in self._module.parameters() if p.requires_grad]
        self._weights = [p.detach().to("cpu", copy=True) for p in self._parameters]
        self._policy: Any = None
        self.figures = samples.of_rewards(batch, self._config.gamma)
        self.figures |= samples.of_observations(self._rows)
        if (targets := batch.get(Columns.VALUE_TARGETS)) is not None:
            self.figures |= samples.range_of("value_target", targets[samples.real_steps(batch)])
        if self._has_fragments and WEIGHTS_SEQ_NO in batch:
            # RLlib's own figure comes only with each broadcast, which a stale run seldom has.
            sampled_by = batch[WEIGHTS_SEQ_NO][samples.real_steps(batch)].double().mean().item()
            self.figures["policy_lag"] = version_of_weights(learner) - sampled_by

    @contextmanager
    def _own_passes(self) -> Iterator[None]:
        # IMPALA learns in a thread. A rewind would give an env runner beside it the same numbers.
        generators = nullcontext() if self._has_fragments else rewound_generators(self._device)
        with generators, undisturbed(self._module):
            yield

    def before(self) -> None:
        activations = Activations()
        with self._own_passes():
            with activations.of(self._module):
                outputs = self._module.forward_train(dict(self._rows))
                values = self._values(outputs)
            self._policy = self._policy_in(outputs)
        if (share := activations.dormant_share()) is not None:
            self.figures["dormant_share"] = share
        if activations.first_input is not None:
            self.figures["input_max"] = activations.first_input.abs().max().item()
        if values is not None:
            self._measure_critic(values)
        if parts := parts_of(self._policy):
            self.figures["entropy_share"] = (
                policy.entropy_share(parts)[self._is_real].nanmean().item()
            )
            chances = policy.at_bounds_share(parts)
            # Otherwise a Gaussian's actions are not on the scale from -1 to 1.
            is_scaled = self._config.normalize_actions or all(part.is_squashed for part in parts)
            if chances is not None and is_scaled:
                self.figures["at_bounds_share"] = self._mean(chances)
            elif chances is not None:
                del self.figures["entropy_share"]

    def _values(self, outputs: Mapping[str, Any]) -> torch.Tensor | None:
        has_targets = self._has_fragments or Columns.VALUE_TARGETS in self._rows
        is_trained = has_targets and self._config.get("use_critic", True)
        if not (is_trained and isinstance(self._module, ValueFunctionAPI)):
            return None
        embeddings = outputs.get(Columns.EMBEDDINGS)
        return self._module.compute_values(dict(self._rows), embeddings=embeddings)

    def _policy_in(self, outputs: Mapping[str, Any]) -> Any:
        if (logits := outputs.get(Columns.ACTION_DIST_INPUTS)) is None:
            return None
        return self._module.get_train_action_dist_cls().from_logits(logits)

    def _measure_critic(self, values: torch.Tensor) -> None:
        if self._has_fragments:  # V-trace's own targets never leave the loss.
            targets = samples.bootstrapped_returns(self._rows, values, self._config.gamma)
            self.figures |= samples.range_of("value_target", targets[self._is_real])
        else:
            targets = self._rows[Columns.VALUE_TARGETS]
        targets, errors = targets[self._is_real], (values - targets)[self._is_real]
        if len(targets) > 1 and (variance := targets.var().item()):
            self.figures["explained_variance"] = max(1 - errors.var().item() / variance, -1.0)
        if clip := self._config.get("vf_clip_param"):
            self.figures["value_clipped_share"] = (errors.square() > clip).float().mean().item()

    def see_gradients(self, gradients: Mapping[torch.Tensor, torch.Tensor | None]) -> None:
        if "gradient_norm" not in self.figures:
            given = (gradients.get(parameter) for parameter in self._parameters)
            self.figures["gradient_norm"] = _norm(g for g in given if g is not None)

    def measure_step(self) -> None:
        if size := _norm(self._weights):
            pairs = zip(self._parameters, self._weights, strict=True)
            step = _norm(now.detach().cpu() - then for now, then in pairs)
            self.figures["relative_step"] = step / size

    def after(self) -> None:
        if self._policy is None:
            return
        with self._own_passes():
            updated = self._policy_in(self._module.forward_train(dict(self._rows)))
        if (old := parts_of(self._policy)) and (new := parts_of(updated)):
            self.figures["kl"] = self._mean(policy.kl(old, new))
        if (clip := self._config.get("clip_param")) and Columns.ACTION_LOGP in self._rows:
            logp = updated.logp(self._rows[Columns.ACTIONS])
            ratios = (logp - self._rows[Columns.ACTION_LOGP]).exp()
            self.figures["clipped_share"] = self._mean(((ratios - 1).abs() > clip).float())

    def _mean(self, by_step: torch.Tensor) -> float:
        return by_step[self._is_real].mean().item()


def _norm(tensors: Iterable[torch.Tensor]) -> float:
    """Returns the norm of all the numbers together. It is summed wide, as huge gradients need."""
    norms = (torch.norm(tensor, dtype=torch.float64).item() for tensor in tensors)
    return math.hypot(*norms)
