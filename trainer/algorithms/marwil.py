"""MARWIL: imitation of a data set's actions, weighted by their advantages."""

from collections.abc import Iterator

from trainer.algorithms.adapter import (
    ASYNC_SETTINGS,
    BATCH_SETTINGS,
    EPOCH_SETTINGS,
    FUSION_NETWORK,
    HEAD_INITIALIZERS,
    SHARE,
    Adapter,
    NoEffect,
    SpecView,
)

SAMPLING_SETTINGS = (
    *("count_steps_by", "disable_env_checking", "batch_mode", "rollout_fragment_length"),
    *("sample_timeout_s", "min_sample_timesteps_*"),
)
"""Patterns for the settings that no offline algorithm reads."""
TARGET_HELP = (
    "How far the target critics move toward the critics, once in every "
    "dataset_num_iters_per_learner updates."
)


def _without_effect(spec: SpecView) -> Iterator[NoEffect]:
    if spec.effective("training.beta") == 0:
        yield NoEffect("vf_coeff moving_average_*", "Has no effect while beta is 0.")


ADAPTER = Adapter(
    name="MARWIL",
    summary="Copies a data set's actions, and favours those that paid.",
    order=201,
    offline=True,
    logs="policy_loss vf_loss vf_explained_variance moving_avg_sqd_adv_norm",
    learner_state={"moving_avg_sqd_adv_norms_per_module": "moving_average_sqd_adv_norm_start"},
    first=("lr", *BATCH_SETTINGS, "beta", "vf_coeff"),
    allowed={"training.beta": SHARE},
    start={
        "offline_data.dataset_num_iters_per_learner": 20,
        "offline_data.map_batches_kwargs.concurrency": 1,
        "offline_data.map_batches_kwargs.num_cpus": 0,
        "training.train_batch_size_per_learner": 256,
        "evaluation.evaluation_interval": 1,
    },
    unread=(
        *(FUSION_NETWORK, HEAD_INITIALIZERS, *ASYNC_SETTINGS, *EPOCH_SETTINGS),
        *SAMPLING_SETTINGS,
    ),
    per_module=(
        *("lr", "gamma", "beta", "vf_coeff"),
        *("moving_average_sqd_adv_norm_start", "moving_average_sqd_adv_norm_update_rate"),
    ),
    without_effect=_without_effect,
    needs_own_learner={"training.bc_logstd_coeff": "RLlib's loss fails with any value above 0."},
)
