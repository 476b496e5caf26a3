"""Builds PPO's train batch from the episodes' arrays, in place of the learner's connectors."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo.ppo_learner import PPOLearner
from ray.rllib.connectors.learner import AddOneTsToEpisodesAndTruncate, GeneralAdvantageEstimation
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import Learner
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from trainer.fast import columns
from trainer.fast.parts import StepAside, require_inherited

_SMALLEST_SPREAD = 1e-4
"""RLlib divides the advantages by their standard deviation, or by this if it is larger."""


def applies_to(learner: Learner) -> bool:
    return isinstance(learner, PPOLearner)


def install(learner: Learner) -> None:
    require_inherited(learner, Learner, "_make_batch_if_necessary")
    check(learner)
    learner._make_batch_if_necessary = partial(_make, learner, learner._make_batch_if_necessary)


def check(learner: Learner) -> None:
    columns.require_known(learner, AddOneTsToEpisodesAndTruncate, GeneralAdvantageEstimation)
    if not isinstance(learner._learner_connector.connectors[-1], GeneralAdvantageEstimation):
        raise StepAside("The learner's connectors do not end with RLlib's advantages.")
    if learner.module.is_stateful():
        raise StepAside("A recurrent module trains on padded sequences.")


def _make(
    learner: Learner, by_rllib: Callable[..., MultiAgentBatch], training_data: TrainingData
) -> MultiAgentBatch:
    try:
        check(learner)  # Modules and connectors can be added at any time.
    except StepAside:
        return by_rllib(training_data=training_data)
    if not training_data.episodes or training_data.batch is not None:
        return by_rllib(training_data=training_data)
    by_module, env_steps = defaultdict(list), 0
    for episode in training_data.episodes:
        # RLlib counts the extra row of a single agent's episode as an env step.
        env_steps += len(episode) + isinstance(episode, SingleAgentEpisode)
        for part in columns.agent_episodes(episode):
            # An episode may have begun with a module that has been removed since.
            if len(part) and (name := columns.module_of(part)) in learner.module:
                by_module[name].append(part)
    batches = {name: _module_batch(learner, name, parts) for name, parts in by_module.items()}
    return MultiAgentBatch(batches, env_steps)


def _module_batch(learner: Learner, name: str, episodes: list[SingleAgentEpisode]) -> SampleBatch:
    pieces = learner._learner_connector.connectors
    arrays = _rows_of(episodes)
    if connector := columns.reward_connector(pieces):
        arrays[Columns.REWARDS] = connector.changed(arrays[Columns.REWARDS])
    to_tensor = partial(columns.to_tensor, device=learner.device)
    batch = tree.map_structure(to_tensor, arrays)
    if isinstance(module := learner.module[name].unwrapped(), ValueFunctionAPI):
        with torch.no_grad():
            values = module.compute_values(batch).cpu().numpy()
        targets = _value_targets(arrays, values, pieces[-1].gamma, pieces[-1].lambda_)
        advantages = targets - values
        spread = max(_SMALLEST_SPREAD, advantages.std())
        batch[Columns.ADVANTAGES] = to_tensor((advantages - advantages.mean()) / spread)
        batch[Columns.VALUE_TARGETS] = to_tensor(targets)
    return SampleBatch(batch)


def _rows_of(episodes: list[SingleAgentEpisode]) -> dict[str, Any]:
    """Returns a row for each observation. That of a chunk's last one only serves to bootstrap."""
    lengths = np.array([len(episode) for episode in episodes])
    extra_rows = np.cumsum(lengths + 1) - 1
    is_step = np.ones(extra_rows[-1] + 1, bool)
    is_step[extra_rows] = False
    step_of_row = np.cumsum(is_step) - 1  # An extra row repeats the step before it.

    def joined(buffers: list[Any]) -> Any:
        parts = [columns.steps_in(buffer) for buffer in buffers]
        by_leaf = zip(*map(columns.leaves_of, parts), strict=True)
        return columns.nested_like(parts[0], [np.concatenate(leaves) for leaves in by_leaf])

    def by_row(buffers: list[Any]) -> Any:
        return tree.map_structure(lambda steps: steps[step_of_row], joined(buffers))

    terminated, truncated = np.zeros_like(is_step), np.zeros_like(is_step)
    terminated[extra_rows - 1] = [episode.is_terminated for episode in episodes]
    truncated[extra_rows - 1] = [e.is_truncated or not e.is_terminated for e in episodes]
    rewards = np.zeros(len(is_step), np.float32)
    rewards[is_step] = joined([episode.rewards for episode in episodes])
    rows = {
        Columns.LOSS_MASK: is_step,
        Columns.TERMINATEDS: terminated,
        Columns.TRUNCATEDS: truncated,
        Columns.OBS: joined([episode.observations for episode in episodes]),
        Columns.ACTIONS: by_row([episode.actions for episode in episodes]),
        Columns.REWARDS: rewards,
    }
    for name in episodes[0].extra_model_outputs:
        if name not in (*rows, Columns.STATE_IN, Columns.STATE_OUT):
            rows[name] = by_row([episode.extra_model_outputs[name] for episode in episodes])
    return rows


def _value_targets(
    rows: dict[str, Any], values: np.ndarray, gamma: float, lambda_: float
) -> np.ndarray:
    """Returns the values plus their generalised advantage estimates."""
    goes_on = ~rows[Columns.TERMINATEDS]
    errors = rows[Columns.REWARDS] + gamma * goes_on * np.append(values[1:], 0.0) - values
    decays = gamma * lambda_ * (goes_on & ~rows[Columns.TRUNCATEDS])
    advantage, backwards = 0.0, []
    for error, decay in zip(errors[::-1].tolist(), decays[::-1].tolist(), strict=True):
        advantage = error + decay * advantage
        backwards.append(advantage)
    return np.array(backwards[::-1], np.float32) + values
