"""RLlib's arguments that cannot be edited, each with the reason.

A spec that holds one in REFUSED is invalid. One in IGNORED gets a warning, and is not applied.
An argument of one algorithm alone is listed by its adapter, in `trainer.algorithms`.
"""

from trainer.algorithms.adapter import NEEDS_CODE, OLD_STACK

_IN_CODE = "It takes code. Name yours, from a code package, in code.{}."


def _each(reason: str, **sections: str) -> dict[str, str]:
    return {
        f"{section}.{name}": reason for section in sections for name in sections[section].split()
    }


REFUSED = {
    **_each(
        NEEDS_CODE,
        evaluation="offline_eval_runner_class offline_loss_for_module_fn",
        offline_data="offline_data_class prelearner_class prelearner_buffer_class",
        reporting="custom_stats_cls_lookup",
        experimental="_torch_grad_scaler_class _torch_lr_scheduler_classes",
    ),
    **_each(_IN_CODE.format("env_runner"), env_runners="env_runner_cls"),
    **_each(_IN_CODE.format("evaluation"), evaluation="custom_evaluation_function"),
    **_each(_IN_CODE.format("connectors"), env_runners="env_to_module_connector"),
    **_each(_IN_CODE.format("action_connectors"), env_runners="module_to_env_connector"),
    **_each(
        _IN_CODE.format("learner_connectors"),
        learners="learner_connector",
        training="learner_connector",
    ),
    **_each(_IN_CODE.format("learner"), learners="learner_class", training="learner_class"),
    **_each(_IN_CODE.format("module"), rl_module="rl_module_spec"),
    **_each(
        _IN_CODE.format("callbacks"),
        callbacks="""callbacks_class on_algorithm_init on_train_result on_evaluate_start
            on_evaluate_end on_evaluate_offline_start on_evaluate_offline_end
            on_env_runners_recreated on_offline_eval_runners_recreated on_checkpoint_loaded
            on_environment_created on_episode_created on_episode_start on_episode_step
            on_episode_end on_sample_end""",
    ),
    **_each(
        "It takes an object. rlweb reads the spaces from the environment.",
        environment="observation_space action_space",
    ),
    "multi_agent.policy_mapping_fn": (
        "It takes code. Write mapping rules instead, or name your function in code.mapping."
    ),
    **_each(
        "It would let a spec reach any file or host. Name a registered data set in input_.",
        offline_data="input_filesystem input_filesystem_kwargs",
    ),
    **_each(
        "It records to a path of the spec's choosing, and a run writes only to its own folder.",
        offline_data="""output output_compress_columns output_max_rows_per_file
            output_write_remaining_data output_write_method output_write_method_kwargs
            output_filesystem output_filesystem_kwargs output_write_episodes""",
    ),
    "offline_data.input_read_sample_batches": "It is for recordings of RLlib's old API stack.",
    **_each(
        "It belongs in the learners section.",
        training="add_default_connectors_to_learner_pipeline learner_config_dict",
    ),
    # RLlib itself refuses these on its new stack, or would import what they name.
    "training.lr_schedule": f"{OLD_STACK} Give training.lr a schedule.",
    "training.entropy_coeff_schedule": f"{OLD_STACK} Give training.entropy_coeff a schedule.",
    "env_runners.exploration_config": f"{OLD_STACK} Use env_runners.explore, or training.epsilon.",
    **_each(
        OLD_STACK,
        env_runners="sample_collector",
        multi_agent="observation_fn",
        evaluation="off_policy_estimation_methods",
    ),
}

IGNORED = {
    **_each(
        OLD_STACK,
        environment="render_env",
        env_runners="""remote_worker_envs remote_env_batch_wait_ms preprocessor_pref
            enable_tf1_exec_eagerly sampler_perf_stats_ema_coef compress_observations""",
        training="optimizer store_buffer_in_checkpoints",
        multi_agent="policy_map_capacity policy_states_are_swappable",
        evaluation="ope_split_batch_by_episode",
        offline_data="""input_config actions_in_input_normalized postprocess_inputs
            shuffle_buffer_size output_config output_max_file_size offline_sampling""",
        resources="_fake_gpus",
        reporting="keep_per_episode_custom_metrics metrics_episode_collection_timeout_s",
        debugging="fake_sampler",
        framework="""eager_tracing eager_max_retraces tf_session_args local_tf_session_args
            torch_compile_worker torch_compile_worker_dynamo_backend
            torch_compile_worker_dynamo_mode""",
        experimental="""_tf_policy_handles_more_than_one_loss _disable_preprocessor_api
            _disable_action_flattening _disable_initialize_loss_from_dummy_batch""",
        checkpointing="export_native_model_files checkpoint_trainable_policies_only",
    ),
    **_each(
        f"{OLD_STACK} Use environment.env_config to pass values to an environment.",
        python_environment="extra_python_environs_for_driver extra_python_environs_for_worker",
    ),
    **_each(
        f"{OLD_STACK} Use observations.normalize.",
        env_runners="observation_filter use_worker_filter_stats update_worker_filter_stats",
    ),
    "training.model": f"{OLD_STACK} Use rl_module.model_config.",
    "environment.clip_actions": "An action is always clipped to its space.",
    "experimental._use_msgpack_checkpoints": "rlweb writes a run's checkpoints with pickle.",
    "environment.is_atari": f"{OLD_STACK} Use observations.atari.",
    "environment.action_mask_key": f"{OLD_STACK} A mask is read from the key action_mask.",
    "resources.num_gpus": f"{OLD_STACK} Use learners.num_gpus_per_learner.",
    **_each(
        "Nothing in this release of RLlib reads it.",
        offline_data="prelearner_module_synch_period",
        evaluation="broadcast_offline_eval_runner_states",
        rl_module="model_config.lstm_use_prev_action model_config.lstm_use_prev_reward",
    ),
}
