"""Soft Actor-Critic."""

from collections.abc import Iterator, Sequence
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Discrete

from trainer.algorithms.adapter import (
    ASYNC_SETTINGS,
    BATCH_SETTINGS,
    EPOCH_SETTINGS,
    FOR_RLLIBS_TESTS,
    HEAD_INITIALIZERS,
    HEAD_LAYERNORM,
    LEARNING_RATE,
    OLD_STACK,
    REPLAY_SETTINGS,
    Adapter,
    Range,
    Refusal,
    SpecView,
    training,
)

_RATES = ("actor_lr", "critic_lr", "alpha_lr")
_USE_THE_RATES = "Use training.actor_lr, critic_lr and alpha_lr."


def _check_actions(spec: SpecView, spaces: Sequence[Space[Any]]) -> Iterator[Refusal]:
    is_discrete = any(isinstance(space, Discrete) for space in spaces)
    if is_discrete and spec.get("training.twin_q") is False:
        message = "With discrete actions, RLlib's SAC needs both critics."
        yield Refusal("training.twin_q", message, {"training.twin_q": None})


ADAPTER = Adapter(
    name="SAC",
    summary="Off-policy, for continuous control.",
    order=5,
    actions=("Box", "Discrete"),
    off_policy=True,
    lstm=False,
    action_critics=True,
    logs="""policy_loss qf_loss qf_twin_loss alpha_loss alpha_value log_alpha_value logps
        target_entropy qf_mean qf_max qf_min td_error_mean num_target_updates
        last_target_update_ts""",
    learner_state={"curr_log_alpha": "initial_alpha"},
    first=(*_RATES, *BATCH_SETTINGS, "tau", *REPLAY_SETTINGS),
    allowed={
        **{f"training.{rate}": LEARNING_RATE for rate in _RATES},
        "training.initial_alpha": Range(0, above=True),
        "training.target_entropy": Range(auto=True),
    },
    help={
        "rl_module.model_config.fusionnet_hiddens": (
            "Sizes of the layers that join observation and action in the critics."
        )
    },
    # Iterations that end by the clock would differ between two runs with one seed.
    defaults={"reporting.min_time_s_per_iteration": 0},
    derived_defaults={"training.train_batch_size": "{} for each learner"},
    refused={
        "training.lr": f"SAC has three rates. {_USE_THE_RATES}",
        "training.clip_actions": "It belongs in the environment section.",
        **training(FOR_RLLIBS_TESTS, "_deterministic_loss _use_beta_distribution"),
    },
    ignored={
        "training.optimization_config": f"{OLD_STACK} {_USE_THE_RATES}",
        **training(
            f"{OLD_STACK} Use rl_module.model_config.", "q_model_config policy_model_config"
        ),
    },
    unread=(
        *(HEAD_INITIALIZERS, HEAD_LAYERNORM, *ASYNC_SETTINGS, *EPOCH_SETTINGS),
        *("vf_share_layers", "log_std_clip_param", "lr"),
    ),
    attributes={"training.optimization_config": "optimization"},
    per_module=(
        *(*_RATES, "gamma", "tau", "target_network_update_freq"),
        *("initial_alpha", "target_entropy"),
    ),
    check_actions=_check_actions,
    replaces=("DDPG", "TD3", "APEX_DDPG", "RNNSAC"),
    recognised_by=frozenset({"target_entropy"}),
    old_dicts={
        "optimization": "settings",
        "optimization_config": "settings",
        "policy_model": "policy network",
        "policy_model_config": "policy network",
        "Q_model": "critic network",
        "q_model_config": "critic network",
    },
    renamed={
        "actor_learning_rate": "training.actor_lr",
        "critic_learning_rate": "training.critic_lr",
        "entropy_learning_rate": "training.alpha_lr",
    },
)
