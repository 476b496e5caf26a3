"""Asynchronous PPO, which is IMPALA with PPO's loss and a target network."""

from collections.abc import Iterator
from dataclasses import replace

from trainer.algorithms import impala, ppo
from trainer.algorithms.adapter import BATCH_SETTINGS, COUNT, LOSS_SETTINGS, NoEffect, SpecView

_IMPALA = impala.ADAPTER


def _without_effect(spec: SpecView) -> Iterator[NoEffect]:
    if spec.drops_oldest:
        message = "Has no effect: learner_queue takes its place."
        yield NoEffect("use_circular_buffer", message)
    yield from ppo.idle_kl_settings(spec)
    if spec.effective("training.use_circular_buffer"):
        yield NoEffect("simple_queue_size", "Has no effect while use_circular_buffer is true.")


def _with_less_effect(spec: SpecView) -> Iterator[NoEffect]:
    if spec.drops_oldest or not spec.effective("training.use_circular_buffer"):
        message = "With no such buffer, it only spaces the target network's updates."
        yield NoEffect("circular_buffer_*", message)


ADAPTER = replace(
    _IMPALA,
    name="APPO",
    summary="PPO's loss, with sampling and learning side by side.",
    order=2,
    logs="""policy_loss vf_loss entropy mean_kl_loss curr_kl_coeff curr_entropy_coeff
        num_target_updates last_target_update_ts mean_IS var_IS""",
    learner_state=ppo.ADAPTER.learner_state,
    first=("lr", *BATCH_SETTINGS, "clip_param", *LOSS_SETTINGS),
    allowed={
        **_IMPALA.allowed,
        "training.circular_buffer_num_batches": COUNT,
        "training.circular_buffer_iterations_per_batch": COUNT,
        "training.simple_queue_size": COUNT,
    },
    refused={
        **_IMPALA.refused,
        "training.learner_queue_size": (
            "APPO's queue does not read it. Use learner_queue.size with the policy drop_oldest, "
            "or training.circular_buffer_num_batches."
        ),
    },
    ignored={**_IMPALA.ignored, "training.use_gae": ppo.ADAPTER.ignored["training.use_gae"]},
    unread=(*_IMPALA.unread, "lambda_", "target_worker_clipping"),
    per_module=(
        *_IMPALA.per_module,
        *("clip_param", "use_kl_loss", "kl_coeff", "kl_target"),
        *("tau", "target_network_update_freq"),
    ),
    without_effect=_without_effect,
    with_less_effect=_with_less_effect,
    recognised_by=frozenset({"vtrace", "clip_param"}),
)
