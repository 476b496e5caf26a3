"""For each setting whose effect one process cannot show: the function that reads it.

These place actors, wait, log, or handle failures. A name is a module under `ray.rllib` (or a whole
module's name), then a function in it. `self` stands for the algorithm's own class.
"""

_GROUP = "env.env_runner_group:"
_ALGORITHM = "algorithms.algorithm:"
_CONFIG = "algorithms.algorithm_config:"
_BUNDLES = "algorithms.utils:"
_LEARNER = "core.learner.torch.torch_learner:"
_DATA = "offline.offline_data:"
_PRELEARNER = "offline.offline_prelearner:"
_OFFLINE_GROUP = "offline.offline_evaluation_runner_group:"

_BY_READER = {
    "self:training_step": "sample_timeout_s dataset_num_iters_per_learner",
    "self:_sample_and_get_connector_states": "timeout_s_sampler_manager",
    "self:setup": """log_level create_local_env_runner use_env_runner_state_server
        env_runner_state_server_max_concurrency max_requests_in_flight_per_aggregator_actor
        offline_eval_rl_module_inference_only""",
    "self:step": "evaluation_parallel_to_training offline_evaluation_interval",
    "self:evaluate": "evaluation_error_after_n_consecutive_skips",
    "self:_evaluate_with_fixed_duration": """evaluation_num_env_runners evaluation_sample_timeout_s
        evaluation_force_reset_envs_before_iteration""",
    "self:_evaluate_with_auto_duration": """evaluation_auto_duration_min_env_steps_per_sample
        evaluation_auto_duration_max_env_steps_per_sample""",
    "self:_maybe_wait_for_eval_env_runner_recovery": "evaluation_unhealthy_workers_timeout_s",
    "self:_evaluate_offline_with_fixed_duration": "offline_evaluation_timeout_s",
    "self:restore_env_runners": "env_runner_restore_timeout_s",
    "self:restore_offline_eval_runners": "offline_eval_runner_restore_timeout_s",
    "self:default_resource_request": "placement_strategy",
    f"{_ALGORITHM}should_stop": "min_time_s_per_iteration",
    f"{_ALGORITHM}__enter__": "num_consecutive_env_runner_failures_tolerance",
    f"{_CONFIG}build_env_to_module_connector": "add_default_connectors_to_env_to_module_pipeline",
    f"{_CONFIG}build_module_to_env_connector": "add_default_connectors_to_module_to_env_pipeline",
    f"{_CONFIG}build_learner_connector": "add_default_connectors_to_learner_pipeline",
    f"{_CONFIG}get_multi_agent_setup": "policies",
    f"{_BUNDLES}_get_main_process_bundle": """num_cpus_for_main_process
        custom_resources_for_main_process""",
    f"{_BUNDLES}_get_env_runner_bundles": "num_env_runners",
    f"{_BUNDLES}_get_learner_bundles": "num_aggregator_actors_per_learner",
    f"{_GROUP}__init__": """num_cpus_per_env_runner num_gpus_per_env_runner
        custom_resources_per_env_runner max_requests_in_flight_per_env_runner
        ignore_env_runner_failures restart_failed_env_runners max_num_env_runner_restarts""",
    f"{_GROUP}_setup": "create_env_on_local_worker validate_env_runners_after_construction",
    f"{_GROUP}sync_env_runner_states": "merge_env_runner_states broadcast_env_runner_states",
    f"{_GROUP}probe_unhealthy_env_runners": "env_runner_health_probe_timeout_s",
    "utils.actor_manager:apply": "delay_between_env_runner_restarts_s",
    "env.env_runner:_try_env_step": "restart_failed_sub_environments",
    "env.single_agent_env_runner:make_env": "gym_env_vectorize_mode",
    "env.single_agent_env_runner:_sample": "episode_lookback_horizon episodes_to_numpy",
    "env.multi_agent_env_runner:make_env": "disable_env_checking",
    "env.single_agent_env_runner:_log_episode_metrics": "metrics_num_episodes_for_smoothing",
    "core.learner.learner_group:__init__": """num_learners num_cpus_per_learner
        num_gpus_per_learner custom_resources_per_learner max_requests_in_flight_per_learner""",
    "core.learner.learner:postprocess_gradients_for_module": "log_gradients",
    "core.learner.learner:_create_iterator_if_necessary": "never_skip_update",
    f"{_LEARNER}__init__": """torch_compile_learner torch_compile_learner_what_to_compile
        torch_compile_learner_dynamo_backend torch_compile_learner_dynamo_mode""",
    f"{_LEARNER}apply_gradients": "torch_skip_nan_gradients",
    f"{_LEARNER}_make_modules_ddp_if_necessary": "torch_ddp_kwargs",
    "utils.framework:get_device": "local_gpu_idx",
    "algorithms.impala.impala_learner:build": "num_gpu_loader_threads",
    f"{_DATA}__init__": """input_ input_read_method_kwargs input_read_batch_size materialize_data
        materialize_mapped_data map_batches_kwargs iter_batches_kwargs""",
    f"{_PRELEARNER}__init__": "input_read_episodes prelearner_buffer_kwargs",
    f"{_PRELEARNER}_map_to_episodes": "ignore_final_observation",
    f"{_PRELEARNER}_validate_deprecated_map_args": "input_read_schema input_compress_columns",
    f"{_PRELEARNER}_postprocess_and_sample": "prelearner_use_recorded_module_states",
    "offline.offline_evaluation_runner:_create_batch_iterator": """
        offline_eval_batch_size_per_runner dataset_num_iters_per_offline_eval_runner""",
    f"{_OFFLINE_GROUP}_setup": "offline_evaluation_type",
    f"{_OFFLINE_GROUP}num_runners": "num_offline_eval_runners",
    f"{_OFFLINE_GROUP}_remote_args": """num_cpus_per_offline_eval_runner
        num_gpus_per_offline_eval_runner custom_resources_per_offline_eval_runner
        restart_failed_offline_eval_runners max_num_offline_eval_runner_restarts""",
    f"{_OFFLINE_GROUP}_ignore_ray_errors_on_runners": "ignore_offline_eval_runner_failures",
    f"{_OFFLINE_GROUP}runner_health_probe_timeout_s": "offline_eval_runner_health_probe_timeout_s",
    f"{_OFFLINE_GROUP}_max_requests_in_flight_per_runner": (
        "max_requests_in_flight_per_offline_eval_runner"
    ),
    f"{_OFFLINE_GROUP}_validate_runners_after_construction": (
        "validate_offline_eval_runners_after_construction"
    ),
    "ray.tune.trainable.trainable:__init__": "log_sys_usage",
    "trainer.queueing.learner:_rllibs": "use_circular_buffer simple_queue_size learner_queue_size",
}
READERS = {name: reader for reader, names in _BY_READER.items() for name in names.split()}

FOR_USER_CODE = {"learners.learner_config_dict"}
"""Only a Learner of the user's reads it, as `tests/job/test_own_code.py` shows."""
