"""Deep Q-Networks, with Rainbow's extensions."""

from collections.abc import Iterator

from trainer.algorithms.adapter import (
    ASYNC_SETTINGS,
    BATCH_SETTINGS,
    COUNT,
    EPOCH_SETTINGS,
    FUSION_NETWORK,
    HEAD_LAYERNORM,
    NEEDS_CODE,
    OLD_STACK,
    REPLAY_SETTINGS,
    Adapter,
    NoEffect,
    OneOf,
    Range,
    Refusal,
    SpecView,
    training,
)


def _check_settings(spec: SpecView) -> Iterator[Refusal]:
    v_min, v_max = spec.effective("training.v_min"), spec.effective("training.v_max")
    if spec.effective("training.num_atoms") > 1 and v_min >= v_max:
        yield Refusal("training.v_max", f"It must be above v_min, {v_min:g}.")
    for module, overrides in spec.module_overrides.items():
        if overrides.get("double_q") and not spec.effective("training.double_q"):
            yield Refusal(
                "rl_module.algorithm_config_overrides_per_module",
                f"{module} cannot have double_q alone. "
                "Switch it on in training, and off for the other modules.",
            )


def _without_effect(spec: SpecView) -> Iterator[NoEffect]:
    if spec.effective("training.num_atoms") == 1:
        yield NoEffect("v_min v_max", "Has no effect while num_atoms is 1.")
    else:
        yield NoEffect("td_error_loss_fn", "Has no effect while num_atoms is above 1.")


ADAPTER = Adapter(
    name="DQN",
    summary="Off-policy, for discrete actions.",
    order=4,
    actions=("Discrete",),
    off_policy=True,
    logs="""qf_loss qf_mean qf_max qf_min td_error_mean atoms *dist_* expectations_abs_diff
        num_target_updates last_target_update_ts""",
    first=("lr", *BATCH_SETTINGS, "epsilon", *REPLAY_SETTINGS),
    allowed={
        "training.epsilon": Range(0, 1, schedule=True),
        "training.num_atoms": COUNT,
        "training.v_min": Range(),
        "training.v_max": Range(),
        "training.td_error_loss_fn": OneOf(("huber", "mse")),
    },
    refused={"training.before_learn_on_batch": NEEDS_CODE},
    ignored={
        **training(OLD_STACK, "noisy sigma0 categorical_distribution_temperature adam_epsilon"),
        "training.hiddens": f"{OLD_STACK} Use rl_module.model_config.",
    },
    unread=(
        *(FUSION_NETWORK, HEAD_LAYERNORM, *ASYNC_SETTINGS, *EPOCH_SETTINGS),
        *("vf_share_layers", "*log_std*", "normalize_actions"),
    ),
    per_module=("lr", "gamma", "tau", "target_network_update_freq", "td_error_loss_fn", "double_q"),
    check_settings=_check_settings,
    without_effect=_without_effect,
    replaces=("APEX", "APEX_DQN", "R2D2", "SIMPLEQ"),
    recognised_by=frozenset({"dueling"}),
    old_keys={"hiddens": "rl_module.model_config.head_fcnet_hiddens"},
)
