"""The batch that a learner really gets, which RLlib fills with whole rollout fragments."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trainer.algorithms import ALGORITHMS

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

BATCH, PER_LEARNER = "training.train_batch_size", "training.train_batch_size_per_learner"


def batch_in_use(config: AlgorithmConfig, algorithm: str) -> int:
    """Returns the steps in one update, over all learners. Whole episodes may add to them."""
    adapter, total = ALGORITHMS[algorithm], config.total_train_batch_size
    at_once = config.num_envs_per_env_runner * config.get_rollout_fragment_length()
    if adapter.asynchronous:
        shares = (config.num_learners or 1) if config.num_aggregator_actors_per_learner else 1
        return shares * _round_up(total // shares, at_once)
    is_fixed = config.rollout_fragment_length != "auto" and config.count_steps_by == "env_steps"
    if adapter.samples_each_batch and is_fixed and config.batch_mode == "truncate_episodes":
        return _round_up(total, at_once * (config.num_env_runners or 1))
    return total


def _round_up(steps: int, unit: int) -> int:
    return -(-steps // unit) * unit
