"""Keys that today's RLlib has nothing for, with what to say of each."""

from typing import Any


def _for_keys(reason: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), reason)


_REMOVED = "RLlib has removed it, and has nothing in its place."

HARMLESS = {
    **_for_keys(
        "It was for TensorFlow. Runs use PyTorch.",
        """eager eager_tracing eager_max_retraces no_eager_on_workers tf_session_args
        local_tf_session_args local_evaluator_tf_session_args simple_optimizer""",
    ),
    **_for_keys(
        "rlweb keeps a run's results and checkpoints itself.",
        "local_dir storage_path upload_dir verbose logger_config logger_creator loggers",
    ),
    **_for_keys(
        "It was one of RLlib's inner workings.",
        """enable_connectors policy_map_cache auto_wrap_old_gym_envs in_evaluation
        _disable_execution_plan_api _use_trajectory_view_api _use_default_native_models _time_major
        always_check_shapes _prior_exploration_config _per_module_overrides _is_online
        stats_cls_lookup
        always_attach_evaluation_results collect_metrics_timeout input_evaluation
        sync_filters_on_rollout_workers_timeout_s torch_compile_worker_dynamo_backend""",
    ),
}
"""Whatever their values, leaving these out changes nothing in what is learnt."""

GONE = {
    **_for_keys(
        "A time limit now belongs to the environment. A Gymnasium one takes max_episode_steps in "
        "environment.env_config.",
        "horizon soft_horizon no_done_at_end",
    ),
    **_for_keys(
        "Give training.epsilon a schedule in its place.",
        "exploration_fraction exploration_final_eps schedule_max_timesteps",
    ),
    **_for_keys(
        "The buffer's beta is now a constant: training.replay_buffer_config.beta.",
        """final_prioritized_replay_beta prioritized_replay_beta_annealing_timesteps
        beta_annealing_fraction""",
    ),
    **_for_keys(
        "Use observations.atari, which stacks 4 grey frames, and observations.frame_stack.",
        "dim grayscale zero_mean framestack num_framestacks",
    ),
    **_for_keys(
        "It takes code. RLlib's own network is used, unless you name an RLModule in code.module.",
        "custom_model custom_model_config custom_options custom_action_dist custom_preprocessor",
    ),
    **_for_keys(
        "Bundles are now worked out from the config.", "resources_per_trial trial_resources"
    ),
    **_for_keys(
        "With observations.normalize, the runners' filters are always merged.",
        "synchronize_filter synchronize_filters",
    ),
    **_for_keys("A run starts from fresh weights.", "restore"),
    **_for_keys(
        _REMOVED,
        """monitor record_env env_task_fn replay_mode vtrace_drop_last_ts memory
        memory_per_worker object_store_memory object_store_memory_per_worker no_final_linear
        state_shape encoder_latent_dim use_attention lstm_use_prev_action_reward
        prioritized_replay_eps replay_sequence_length enable_async_evaluation
        custom_async_evaluation_function use_state_preprocessor sample_async worker_cls
        worker_side_prioritization""",
    ),
}

OLD_DEFAULTS: dict[str, Any] = {
    "dim": 84,
    "zero_mean": True,
    "framestack": True,
    "num_framestacks": "auto",
    "synchronize_filter": True,
    "synchronize_filters": True,
    "final_prioritized_replay_beta": 0.4,
    "replay_mode": "independent",
    "replay_sequence_length": 1,
    "prioritized_replay_eps": 1e-06,
}
"""Values that asked for nothing more than today's RLlib does."""

_OFF_BY_DEFAULT = """horizon soft_horizon no_done_at_end grayscale monitor record_env memory
    memory_per_worker object_store_memory object_store_memory_per_worker no_final_linear
    use_attention lstm_use_prev_action_reward enable_async_evaluation use_state_preprocessor
    sample_async worker_side_prioritization vtrace_drop_last_ts""".split()  # noqa: SIM905


def reason_for(name: str) -> str | None:
    return HARMLESS.get(name) or GONE.get(name) or (_REMOVED if "attention_" in name else None)


def is_minor(name: str, value: object) -> bool:
    """Returns whether leaving out this key, at this value, changes nothing in what is learnt.

    The sizes of an attention network matter only beside `use_attention`, which has its own note.
    """
    if name in HARMLESS or "attention_" in name:
        return True
    if name in OLD_DEFAULTS:
        return value == OLD_DEFAULTS[name]
    is_empty = not any(value.values()) if isinstance(value, dict) else value in ([], "")
    # Of any other key, 0 or false may have been a choice that mattered.
    return is_empty or (not value and name in _OFF_BY_DEFAULT)
