"""Implicit Q-Learning: copies a data set's actions, weighted by critics that judge no others."""

from collections.abc import Iterator

from trainer.algorithms import marwil, sac
from trainer.algorithms.adapter import (
    ASYNC_SETTINGS,
    BATCH_SETTINGS,
    EPOCH_SETTINGS,
    HEAD_INITIALIZERS,
    HEAD_LAYERNORM,
    LEARNING_RATE,
    Adapter,
    Range,
    Refusal,
    SpecView,
)

_RATES = ("actor_lr", "critic_lr", "value_lr")


def _check_settings(spec: SpecView) -> Iterator[Refusal]:
    if spec.effective("training.expectile") >= 1:
        yield Refusal("training.expectile", "It must be below 1.", {"training.expectile": None})


ADAPTER = Adapter(
    name="IQL",
    summary="Learns continuous control from a data set, by the best of its own actions.",
    order=203,
    actions=("Box",),
    offline=True,
    lstm=False,
    action_critics=True,
    logs="policy_loss qf_loss qf_twin_loss num_target_updates last_target_update_ts",
    first=(*_RATES, *BATCH_SETTINGS, "expectile", "beta", "tau"),
    allowed={
        **{f"training.{rate}": LEARNING_RATE for rate in _RATES},
        "training.beta": Range(0, 1, above=True),
        "training.expectile": Range(0, 1, above=True),
    },
    help={
        **sac.ADAPTER.help,
        "training.beta": "How much an action's advantage raises its weight. Near 0, IQL is BC.",
        "training.tau": marwil.TARGET_HELP,
    },
    start=marwil.ADAPTER.start,
    refused={"training.lr": "IQL has three rates. Use training.actor_lr, critic_lr and value_lr."},
    unread=(
        *(HEAD_INITIALIZERS, HEAD_LAYERNORM, *ASYNC_SETTINGS, *EPOCH_SETTINGS),
        *(*marwil.SAMPLING_SETTINGS, "vf_share_layers", "log_std_clip_param"),
        *("vf_coeff", "moving_average_*", "bc_logstd_coeff", "burnin_len"),
    ),
    check_settings=_check_settings,
    recognised_by=frozenset({"expectile"}),
)
