"""Conservative Q-Learning: SAC on a data set, whose critics mistrust the actions that it lacks."""

from collections.abc import Iterator

from trainer.algorithms import marwil, sac
from trainer.algorithms.adapter import (
    BATCH_SETTINGS,
    COUNT,
    OLD_STACK,
    Adapter,
    NoEffect,
    Range,
    Refusal,
    SpecView,
    training,
)

_SAC = sac.ADAPTER
_RATES = ("actor_lr", "critic_lr", "alpha_lr")
_UPDATES = "offline_data.dataset_num_iters_per_learner"
_CLONING = "training.bc_iters"


def _check_settings(spec: SpecView) -> Iterator[Refusal]:
    updates = spec.effective(_UPDATES)
    if updates == 1 and not spec.effective("learners.num_learners"):
        yield Refusal(_UPDATES, "With num_learners 0, RLlib's CQL fails on 1.", {_UPDATES: 2})
    if updates and spec.effective(_CLONING) > updates:
        message = (
            f"RLlib starts this count again after every {updates:,} updates "
            "(dataset_num_iters_per_learner), so the policy would only ever copy the data."
        )
        yield Refusal(_CLONING, message, {_CLONING: None})


def _with_less_effect(spec: SpecView) -> Iterator[NoEffect]:
    yield NoEffect(
        "bc_iters",
        "RLlib starts this count again after every dataset_num_iters_per_learner updates, so the "
        "policy goes on copying the data for a part of each.",
    )


ADAPTER = Adapter(
    name="CQL",
    summary="Learns continuous control from a data set, and mistrusts what that lacks.",
    order=202,
    actions=("Box",),
    offline=True,
    lstm=False,
    action_critics=True,
    logs=f"{_SAC.logs} cql_loss",
    learner_state=_SAC.learner_state,
    first=(*_RATES, *BATCH_SETTINGS, "min_q_weight", "num_actions", "tau"),
    allowed={
        **_SAC.allowed,
        # Its learner is never told how many steps have passed, so a schedule would stand still.
        **{f"training.{rate}": Range(0, above=True) for rate in _RATES},
        "training.temperature": Range(0, above=True),
        "training.num_actions": COUNT,
    },
    help={
        **_SAC.help,
        _CLONING: "Of every dataset_num_iters_per_learner updates, how many first copy the data.",
        "training.tau": marwil.TARGET_HELP,
    },
    defaults={**_SAC.defaults, _CLONING: 0},
    # RLlib's CQLConfig fails its own validation with its `lr`, and builds a buffer it never uses.
    required={"training.lr": None, "training.replay_buffer_config.type": "EpisodeReplayBuffer"},
    derived_defaults=_SAC.derived_defaults,
    start={**marwil.ADAPTER.start, "training.tau": 0.1},
    refused={
        **_SAC.refused,
        "training.lr": "CQL has three rates. Use training.actor_lr, critic_lr and alpha_lr.",
    },
    ignored={
        **_SAC.ignored,
        **training(OLD_STACK, "lagrangian lagrangian_thresh"),
        "training.n_step": "CQL's loss discounts by one step.",
        "training.target_network_update_freq": "Above 0, RLlib's CQL never updates its targets.",
    },
    unread=(
        *(*_SAC.unread, *marwil.SAMPLING_SETTINGS, "replay_buffer_config.*"),
        *("num_steps_sampled_before_learning_starts", "training_intensity"),
    ),
    attributes=_SAC.attributes,
    check_settings=_check_settings,
    with_less_effect=_with_less_effect,
    recognised_by=frozenset({"target_entropy", "min_q_weight"}),
    old_dicts=_SAC.old_dicts,
    renamed=_SAC.renamed,
)
