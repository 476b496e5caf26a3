"""The algorithms on offer. One more is one more row."""

import importlib
import logging
import threading
from dataclasses import dataclass, field
from typing import Any

# Two threads that import different algorithms at once can deadlock in RLlib's circular imports.
_importing = threading.Lock()


@dataclass(frozen=True)
class Adapter:
    name: str
    summary: str
    first: tuple[str, ...]
    """The `training` settings that the editor shows without being asked."""
    unread: tuple[str, ...]
    """Patterns for the names of settings that it accepts and never reads."""
    logs: str
    """The metrics of its own that its learner logs for each module."""
    actions: tuple[str, ...] = ("Box", "Discrete", "MultiDiscrete", "Dict", "Tuple")
    offline: bool = False
    asynchronous: bool = False
    off_policy: bool = False
    """Whether it can learn from actions that it did not choose."""
    masks: bool = False
    """Whether it can honour action masks: its actions and its loss come from the same logits."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """Values by path that take the place of RLlib's defaults."""
    start: dict[str, Any] = field(default_factory=dict)
    """Values by path for a new draft, where RLlib's defaults would not run, or not well."""

    @property
    def module(self) -> str:
        return f"ray.rllib.algorithms.{self.name.lower()}"

    @property
    def steps_metric(self) -> str:
        """What `env_steps` counts. An offline algorithm samples none."""
        trained = "learners/__all_modules__/num_module_steps_trained_lifetime"
        return trained if self.offline else "num_env_steps_sampled_lifetime"

    def new_config(self) -> Any:
        with _importing:
            module = importlib.import_module(self.module)
        return getattr(module, f"{self.name}Config")()


_BATCH = ("gamma", "train_batch_size_per_learner")
_LOSS = ("entropy_coeff", "vf_loss_coeff")
_REPLAY = (
    *("n_step", "target_network_update_freq", "num_steps_sampled_before_learning_starts"),
    *("replay_buffer_config.type", "replay_buffer_config.capacity"),
)

_EPOCHS = ("num_epochs", "minibatch_size", "shuffle_batch_per_epoch")
_ASYNC = ("*env_runner_state_server*", "max_requests_in_flight_per_aggregator_actor")
_FUSION = "fusionnet_*"
_HEAD_START = "head_fcnet_*_initializer*"
_HEAD_NORM = "head_fcnet_use_layernorm"
_VTRACE = (_FUSION, _HEAD_START, "timeout_s_aggregator_manager", "sample_timeout_s")
_OFFLINE = (
    *(_FUSION, _HEAD_START, *_ASYNC, *_EPOCHS, "count_steps_by", "disable_env_checking"),
    *("batch_mode", "rollout_fragment_length", "sample_timeout_s", "min_sample_timesteps_*"),
)
_FRESH = {"learner_queue.policy": "drop_oldest"}
_FROM_DATA = {
    "offline_data.dataset_num_iters_per_learner": 20,
    "offline_data.map_batches_kwargs.concurrency": 1,
    "offline_data.map_batches_kwargs.num_cpus": 0,
    "training.train_batch_size_per_learner": 256,
    "evaluation.evaluation_interval": 1,
}

ALGORITHMS = {
    each.name: each
    for each in (
        Adapter(
            "PPO",
            "On-policy, and the usual first choice.",
            first=("lr", *_BATCH, "minibatch_size", "num_epochs", "lambda_", "clip_param", *_LOSS),
            unread=(_FUSION, _HEAD_START, *_ASYNC),
            logs="""policy_loss vf_loss vf_loss_unclipped vf_explained_var entropy mean_kl_loss
                curr_kl_coeff curr_entropy_coeff""",
            masks=True,
        ),
        Adapter(
            "APPO",
            "PPO's loss, with sampling and learning side by side.",
            first=("lr", *_BATCH, "clip_param", *_LOSS),
            unread=(*_VTRACE, "lambda_", "target_worker_clipping"),
            logs="""policy_loss vf_loss entropy mean_kl_loss curr_kl_coeff curr_entropy_coeff
                num_target_updates last_target_update_ts mean_IS var_IS""",
            asynchronous=True,
            start=_FRESH,
            masks=True,
        ),
        Adapter(
            "IMPALA",
            "Asynchronous actor-critic, for many env runners.",
            first=("lr", *_BATCH, *_LOSS),
            unread=_VTRACE,
            logs="pi_loss mean_pi_loss vf_loss mean_vf_loss entropy curr_entropy_coeff",
            asynchronous=True,
            start=_FRESH,
            masks=True,
        ),
        Adapter(
            "DQN",
            "Off-policy, for discrete actions.",
            first=("lr", *_BATCH, "epsilon", *_REPLAY),
            unread=(
                *(_FUSION, _HEAD_NORM, *_ASYNC, *_EPOCHS),
                *("vf_share_layers", "*log_std*", "normalize_actions"),
            ),
            logs="""qf_loss qf_mean qf_max qf_min td_error_mean atoms *dist_* expectations_abs_diff
                num_target_updates last_target_update_ts""",
            actions=("Discrete",),
            off_policy=True,
        ),
        Adapter(
            "SAC",
            "Off-policy, for continuous control.",
            first=("actor_lr", "critic_lr", "alpha_lr", *_BATCH, "tau", *_REPLAY),
            unread=(
                *(_HEAD_START, _HEAD_NORM, *_ASYNC, *_EPOCHS),
                *("vf_share_layers", "log_std_clip_param", "lr"),
            ),
            logs="""policy_loss qf_loss qf_twin_loss alpha_loss alpha_value log_alpha_value logps
                target_entropy qf_mean qf_max qf_min td_error_mean num_target_updates
                last_target_update_ts""",
            actions=("Box", "Discrete"),
            # Iterations that end by the clock would differ between two runs with one seed.
            defaults={"reporting.min_time_s_per_iteration": 0},
            off_policy=True,
        ),
        Adapter(
            "BC",
            "Copies the actions in a data set.",
            first=("lr", "train_batch_size_per_learner"),
            unread=(
                *(*_OFFLINE, _HEAD_NORM, "vf_share_layers"),
                *("gamma", "clip_rewards", "beta", "vf_coeff", "moving_average_*"),
            ),
            logs="policy_loss",
            offline=True,
            start=_FROM_DATA,
        ),
        Adapter(
            "MARWIL",
            "Copies a data set's actions, and favours those that paid.",
            first=("lr", *_BATCH, "beta", "vf_coeff"),
            unread=_OFFLINE,
            logs="policy_loss vf_loss vf_explained_variance moving_avg_sqd_adv_norm",
            offline=True,
            start=_FROM_DATA,
        ),
    )
}

RETIRED = {
    **dict.fromkeys(("APEX", "APEX_DQN", "R2D2", "SIMPLEQ"), "DQN"),
    **dict.fromkeys(("A2C", "A3C", "PG", "DDPPO"), "PPO"),
    **dict.fromkeys(("DDPG", "TD3", "APEX_DDPG", "RNNSAC"), "SAC"),
}
"""Algorithms that RLlib once had, each with the nearest that it has now."""


def load_rllib() -> None:
    """Import RLlib now, for a process that only checks specs and should answer at once."""
    for algorithm in ALGORITHMS.values():
        algorithm.new_config()
    # What RLlib has to say about a spec reaches the user as that spec's problems.
    logging.getLogger("ray").setLevel(logging.ERROR)
    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
