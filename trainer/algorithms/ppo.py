"""Proximal Policy Optimization."""

from collections.abc import Iterator

from trainer.algorithms.adapter import (
    ASYNC_SETTINGS,
    BATCH_SETTINGS,
    FUSION_NETWORK,
    HEAD_INITIALIZERS,
    LOSS_SETTINGS,
    OLD_STACK,
    SHARE,
    Adapter,
    NoEffect,
    SpecView,
)


def idle_kl_settings(spec: SpecView) -> Iterator[NoEffect]:
    if not spec.is_on("training.use_kl_loss"):
        yield NoEffect("kl_coeff kl_target", "Has no effect without use_kl_loss.")


def _without_effect(spec: SpecView) -> Iterator[NoEffect]:
    yield from idle_kl_settings(spec)
    if not spec.is_on("training.use_critic"):
        yield NoEffect("vf_clip_param vf_loss_coeff", "Has no effect without use_critic.")


ADAPTER = Adapter(
    name="PPO",
    summary="On-policy, and the usual first choice.",
    order=1,
    masks=True,
    logs="""policy_loss vf_loss vf_loss_unclipped vf_explained_var entropy mean_kl_loss
        curr_kl_coeff curr_entropy_coeff""",
    learner_state={"curr_kl_coeffs_per_module": "kl_coeff"},
    first=(
        *("lr", *BATCH_SETTINGS, "minibatch_size", "num_epochs", "lambda_", "clip_param"),
        *LOSS_SETTINGS,
    ),
    allowed={"training.lambda_": SHARE},
    # RLlib's clip of 10 gives the critic no gradient wherever its error is above 3.16.
    start={"training.vf_clip_param": 1_000_000},
    ignored={
        "training.use_gae": f"{OLD_STACK} With lambda_ 1, advantages come from plain returns."
    },
    unread=(FUSION_NETWORK, HEAD_INITIALIZERS, *ASYNC_SETTINGS),
    per_module=(
        *("lr", "clip_param", "use_kl_loss", "kl_coeff", "kl_target"),
        *("use_critic", "vf_clip_param", *LOSS_SETTINGS),
    ),
    not_per_module={"gamma": "PPO computes all modules' advantages with one discount."},
    without_effect=_without_effect,
    replaces=("A2C", "A3C", "PG", "DDPPO"),
    recognised_by=frozenset({"clip_param"}),
)
