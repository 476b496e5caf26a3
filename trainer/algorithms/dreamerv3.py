"""DreamerV3: learns a model of the world, and trains its policy on what that model imagines."""

from collections.abc import Iterator

from trainer.algorithms.adapter import (
    ASYNC_SETTINGS,
    COUNT,
    EPOCH_SETTINGS,
    LEARNING_RATE,
    SHARE,
    Adapter,
    AlwaysOn,
    NoEffect,
    OneOf,
    OnOffOrAuto,
    Range,
    Refusal,
    SpecView,
    training,
)

_PARTS = ("world_model", "actor", "critic")
_SIZES = ("nano", "micro", "mini", "XXS", "XS", "S", "M", "L", "XL")
_REPORTS = ("report_individual_batch_item_stats", "report_dream_data", "report_images_and_videos")
_CAPACITY = "training.replay_buffer_config.capacity"


def _batch_steps(spec: SpecView) -> int:
    return spec.effective("training.batch_size_B") * spec.effective("training.batch_length_T")


def _check_settings(spec: SpecView) -> Iterator[Refusal]:
    if spec.effective(_CAPACITY) < 2 * _batch_steps(spec):
        # The buffer evicts whole episodes, and DreamerV3 samples until it holds a batch again.
        message = f"It must hold two batches, {2 * _batch_steps(spec):,} steps."
        yield Refusal(_CAPACITY, message, {_CAPACITY: None})
    if not spec.effective(local := "env_runners.create_local_env_runner"):
        yield Refusal(local, "RLlib's DreamerV3 needs it, even beside remote ones.", {local: None})
    if spec.get(connectors := "code.learner_connectors"):
        yield Refusal(connectors, "DreamerV3's batches pass through none.", {connectors: None})


def _with_less_effect(spec: SpecView) -> Iterator[NoEffect]:
    fragment = spec.effective("env_runners.rollout_fragment_length")
    runners = spec.effective("env_runners.num_env_runners") or 1
    sampled = fragment * runners * spec.effective("env_runners.num_envs_per_env_runner")
    least = _batch_steps(spec) / sampled
    if spec.effective("training.training_ratio") < least:
        message = (
            f"RLlib learns from a batch after each sample, so the ratio is at least {least:g}. "
            "For a lower one, raise rollout_fragment_length."
        )
        yield NoEffect("training_ratio", message)


ADAPTER = Adapter(
    name="DreamerV3",
    summary="Learns a model of the world, and practises in that. Few env steps, much computing.",
    order=7,
    actions=("Box", "Discrete"),
    off_policy=True,
    several_agents=False,
    image_shape=(64, 64, 3),
    needs_env_runner=(
        "DreamerV3 acts through its world model, which draws a random state at each step and "
        "runs only in an env runner."
    ),
    buffer_attribute="replay_buffer",
    logs="WORLD_MODEL_* ACTOR_* CRITIC_*",
    own_metrics="actual_training_ratio num_grad_updates_lifetime num_weight_broadcasts",
    first=(
        *("model_size", "training_ratio", "batch_size_B", "batch_length_T", "horizon_H", "gamma"),
        *(f"{part}_lr" for part in _PARTS),
    ),
    allowed={
        **{f"training.{part}_lr": LEARNING_RATE for part in _PARTS},
        **{f"training.{part}_grad_clip_by_global_norm": Range(0, above=True) for part in _PARTS},
        "training.model_size": OneOf(_SIZES),
        "training.training_ratio": Range(0, above=True),
        "training.batch_size_B": COUNT,
        "training.batch_length_T": Range(2, whole=True),
        "training.horizon_H": COUNT,
        "training.gae_lambda": SHARE,
        "training.return_normalization_decay": SHARE,
        "training.symlog_obs": OnOffOrAuto(),
        "training.train_actor": AlwaysOn("RLlib's learner fails without it."),
        "training.train_critic": AlwaysOn("RLlib's learner always trains it."),
        "training.replay_buffer_config.type": OneOf(("EpisodeReplayBuffer",)),
        "env_runners.rollout_fragment_length": COUNT,
    },
    # RLlib's iteration would be one env step.
    defaults={"reporting.min_sample_timesteps_per_iteration": 100},
    refused={
        "training.lr": "DreamerV3 has three rates. Use world_model_lr, actor_lr and critic_lr.",
        **training(
            "Use training.batch_size_B and batch_length_T.",
            "train_batch_size train_batch_size_per_learner",
        ),
        "training.use_curiosity": "RLlib has not finished it, and refuses any value.",
        **{
            f"reporting.{name}": "It adds raw tensors, which rlweb leaves out." for name in _REPORTS
        },
    },
    ignored={
        **training("DreamerV3 clips each part by its own setting.", "grad_clip grad_clip_by"),
        "environment.clip_rewards": "DreamerV3 scales rewards by itself.",
    },
    unread=(
        *(*ASYNC_SETTINGS, *EPOCH_SETTINGS, "use_float16", "intrinsic_rewards_scale"),
        # `model_size` decides every network.
        *("fcnet_*", "conv_*", "head_fcnet_*", "fusionnet_*", "*lstm*", "max_seq_len"),
        *("*log_std*", "vf_share_layers", "add_default_connectors_to_learner_pipeline"),
    ),
    check_settings=_check_settings,
    with_less_effect=_with_less_effect,
    recognised_by=frozenset({"horizon_H"}),
)
