"""Measures how far each module is from a probe's answer, on fresh episodes."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import tree
from gymnasium.spaces import Discrete
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.algorithms.sac import SAC
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.rl_module import RLModule

from trainer import ray_internals
from trainer.diagnostics.probes.catalog import GAMMA, Probe
from trainer.diagnostics.probes.environments import INFO, FinalReward
from trainer.diagnostics.probes.settings import ENVS
from trainer.spec.fitting import SINGLE_MODULE

TOLERANCE = 0.15
"""The largest error that passes: of a value, or the share of wrong actions."""


@dataclass(frozen=True)
class Measurement:
    error: float
    text: str
    """The figures, as a sentence."""
    rewarded: frozenset[int] = frozenset((0, 1))
    """The episodes of the probe in which it has taken a right action."""
    has_other_rewards: bool = False
    """Whether the Learner's connectors give it other rewards than the environment's."""
    observation_size: float = 0.0
    """The largest number that the critic is given. It is 0 if only actions were counted."""


class Unreadable(NamedTuple):
    reason: str


def learner_of(algorithm: Algorithm) -> Learner:
    (answer,) = algorithm.learner_group.foreach_learner(lambda learner: learner)
    return answer.get()


def has_values(module: RLModule) -> bool:
    return hasattr(module, "compute_values") or hasattr(module, "compute_q_values")


class Meter:
    """Measures one Algorithm on one probe. It must be made before the Algorithm trains."""

    def __init__(self, algorithm: Algorithm, probe: Probe) -> None:
        self._runner, self._probe = algorithm.env_runner, probe
        self._learner = learner_of(algorithm)
        is_greedy = isinstance(algorithm, DQN) and not isinstance(algorithm, SAC)
        self._counts_actions = probe.rewards_actions and not is_greedy
        self._first_weights: dict[torch.Tensor, torch.Tensor] = {}
        if probe.name == "observed-reward":
            networks = [m for m in self._learner.module.values() if isinstance(m, torch.nn.Module)]
            weights = (weight for network in networks for weight in network.parameters())
            self._first_weights = {w: w.detach().clone() for w in weights if w.requires_grad}

    def measure(self, modules: Collection[str]) -> dict[str, Measurement | Unreadable]:
        """Returns a measurement for each of the modules that has played."""
        episodes = self._runner.sample(
            num_episodes=4 * ENVS if self._counts_actions else ENVS,
            explore=self._counts_actions or not self._probe.rewards_actions,
        )
        self._runner.get_metrics()  # Or the Algorithm would count these steps towards its batch.
        final_rewards = _final_rewards_in(episodes)
        played = final_rewards.keys() & modules
        if self._counts_actions:
            return {name: _of_policy(final_rewards[name]) for name in played}
        try:
            with torch.no_grad():
                batch = ray_internals.train_batch(self._learner, episodes)
            return {
                name: self._of_critic(name, batch[name], final_rewards[name]) for name in played
            }
        except Exception as error:  # Training has just worked, so the user's code is not at fault.
            reason = f"Its values cannot be read outside the loss. {type(error).__name__}: {error}"
            return dict.fromkeys(played, Unreadable(reason[:300]))

    def _of_critic(
        self, name: str, columns: dict[str, Any], final_rewards: list[FinalReward]
    ) -> Measurement:
        probe, module = self._probe, self._learner.module[name].unwrapped()
        rows = _Rows(module, columns, final_rewards, probe.length)
        with torch.no_grad():
            error, text = _of_greedy(rows) if probe.rewards_actions else _of_values(probe, rows)
        if error <= TOLERANCE and (idle := self._idle_weights(module, rows)):
            error, more = 1.0, " and more" if len(idle) > 2 else ""
            text = (
                f"The values are right, but they depend on {', '.join(idle[:2])}{more}, which no "
                "update has changed. If that is meant, switch off their requires_grad."
            )
        parts = (part for part in tree.flatten(columns.get(Columns.OBS, [])) if part.numel())
        return Measurement(
            error if math.isfinite(error) else math.inf,
            text,
            has_other_rewards=rows.has_other_rewards,
            observation_size=max((float(part.float().abs().max()) for part in parts), default=1),
        )

    def _idle_weights(self, module: RLModule, rows: "_Rows") -> list[str]:
        """The last layer alone can tell two observations apart, and so hide a cut gradient."""
        unchanged = {
            name: weight
            for name, weight in module.named_parameters()
            if weight.requires_grad
            and weight in self._first_weights
            and torch.equal(weight, self._first_weights[weight])
        }
        if not unchanged or not (values := rows.estimates()).requires_grad:
            return []
        signs = torch.from_numpy(rows.rewards).float()
        gap = (values.reshape(len(signs), -1)[:, 0] * signs).mean()
        slopes = torch.autograd.grad(gap, list(unchanged.values()), allow_unused=True)
        pairs = zip(unchanged, slopes, strict=True)
        return [name for name, slope in pairs if slope is not None and slope.abs().max() > 1e-4]


def _final_rewards_in(episodes: Sequence[Any]) -> dict[str, list[FinalReward]]:
    """Returns each module's episodes, in the order of the train batch."""
    found = defaultdict(list)
    for episode in episodes:
        for own in getattr(episode, "agent_episodes", {None: episode}).values():
            found[own.module_id or SINGLE_MODULE].append(FinalReward(*own.get_infos(-1)[INFO]))
    return found


class _Rows:
    """A module's train batch, with a row for each episode. All episodes have the same length."""

    def __init__(
        self,
        module: RLModule,
        columns: dict[str, Any],
        final_rewards: list[FinalReward],
        length: int,
    ) -> None:
        self._module, self._columns, self._length = module, columns, length
        self.episodes, self.rewards = map(np.array, zip(*final_rewards, strict=True))
        learnt_from = self._by_episode(columns[Columns.REWARDS])[:, -1]
        self.has_other_rewards = not np.allclose(learnt_from, self.rewards)
        gain = learnt_from @ self.rewards / max(self.rewards @ self.rewards, 1e-9)
        self._gain = gain if gain > 1e-6 else 1.0
        """A connector that scales the rewards scales the right values with them."""

    def estimates(self, *, is_blank: bool = False) -> torch.Tensor:
        """Returns the value at each step, or the Q value of the action that was taken."""
        module, columns = self._module, dict(self._columns)
        if is_blank:
            columns[Columns.OBS] = tree.map_structure(torch.zeros_like, columns[Columns.OBS])
        if not hasattr(module, "compute_q_values"):
            return module.compute_values(columns)
        values = module.compute_q_values(columns)
        values = values["qf_preds"] if isinstance(values, dict) else values
        if not isinstance(module.action_space, Discrete):
            return values
        return values.gather(-1, columns[Columns.ACTIONS].long().reshape(*values.shape[:-1], 1))

    def values(self, *, is_blank: bool = False) -> np.ndarray:
        return self._by_episode(self.estimates(is_blank=is_blank)) / self._gain

    def _by_episode(self, column: torch.Tensor) -> np.ndarray:
        """Drops the padding, and the step that RLlib adds to bootstrap from."""
        return column.float().numpy().reshape(len(self.rewards), -1)[:, : self._length]


def _of_values(probe: Probe, rows: _Rows) -> tuple[float, str]:
    error, text = _against_returns(probe, rows, rows.values())
    if len(probe.episodes) == probe.length == 1 and error > TOLERANCE:
        # A Learner that loses the observation learns a constant for a blank one. Its value loss
        # works, and the next probe is the one to blame it.
        blank, _ = _against_returns(probe, rows, rows.values(is_blank=True))
        if blank <= TOLERANCE:
            return blank, f"{text} That of a blank observation is right."
    return error, text


def _against_returns(probe: Probe, rows: _Rows, values: np.ndarray) -> tuple[float, str]:
    errors, phrases = [], []
    for index, observations in enumerate(probe.episodes):
        if not (rows.episodes == index).any():
            return 1.0, "Too few episodes were played to measure it."
        for step, observation in enumerate(observations):
            value = values[rows.episodes == index, step].mean()
            right = probe.rewards[index] * GAMMA ** (probe.length - 1 - step)
            errors.append(abs(value - right))
            shown = f"{value:.2f}" if abs(value) < 1000 else f"{value:.3g}"
            phrases.append(f"The value of {'AB'[observation]} is {shown}, and should be {right:g}.")
    return float(np.max(errors)), " ".join(phrases)


def _of_greedy(rows: _Rows) -> tuple[float, str]:
    """A greedy action may be right by chance, so its Q value must be near the reward too."""
    values = rows.values()[:, 0]
    share, lowest = (rows.rewards > 0).mean(), values.min()
    text = f"{share:.0%} of its greedy actions are right, with a Q value of {lowest:.2f} against 1."
    return float(np.max([1 - share, (1 - lowest) / 3])), text


def _of_policy(final_rewards: list[FinalReward]) -> Measurement:
    right = [final.episode for final in final_rewards if final.reward > 0]
    share = len(right) / len(final_rewards)
    text = f"{share:.0%} of its actions are right, and it needs {1 - TOLERANCE:.0%}."
    return Measurement(1 - share - 1e-9, text, rewarded=frozenset(right))
