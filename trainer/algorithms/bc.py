"""Behaviour cloning, which in RLlib is MARWIL with a beta of 0."""

from dataclasses import replace

from trainer.algorithms import marwil
from trainer.algorithms.adapter import HEAD_LAYERNORM

ADAPTER = replace(
    marwil.ADAPTER,
    name="BC",
    summary="Copies the actions in a data set.",
    order=200,
    logs="policy_loss",
    first=("lr", "train_batch_size_per_learner"),
    unread=(
        *(*marwil.ADAPTER.unread, HEAD_LAYERNORM, "vf_share_layers"),
        *("gamma", "clip_rewards", "beta", "vf_coeff", "moving_average_*"),
    ),
)
