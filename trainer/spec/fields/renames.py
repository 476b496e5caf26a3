"""Names that RLlib once used, with the path of what they are now called."""

from trainer.algorithms import ALGORITHMS

_BY_SECTION = {
    "env_runners": {
        "num_workers": "num_env_runners",
        "num_rollout_workers": "num_env_runners",
        "num_envs_per_worker": "num_envs_per_env_runner",
        "num_envs": "num_envs_per_env_runner",
        "sample_batch_size": "rollout_fragment_length",
        "num_cpus_per_worker": "num_cpus_per_env_runner",
        "num_gpus_per_worker": "num_gpus_per_env_runner",
        "custom_resources_per_worker": "custom_resources_per_env_runner",
        "validate_workers_after_construction": "validate_env_runners_after_construction",
        "max_requests_in_flight_per_sampler_worker": "max_requests_in_flight_per_env_runner",
        "create_env_on_driver": "create_env_on_local_worker",
        "synchronize_filter": "update_worker_filter_stats",
        "synchronize_filters": "update_worker_filter_stats",
    },
    "fault_tolerance": {
        "ignore_worker_failures": "ignore_env_runner_failures",
        "recreate_failed_workers": "restart_failed_env_runners",
        "recreate_failed_env_runners": "restart_failed_env_runners",
        "max_num_worker_restarts": "max_num_env_runner_restarts",
        "delay_between_worker_restarts_s": "delay_between_env_runner_restarts_s",
        "num_consecutive_worker_failures_tolerance": (
            "num_consecutive_env_runner_failures_tolerance"
        ),
        "worker_health_probe_timeout_s": "env_runner_health_probe_timeout_s",
        "worker_restore_timeout_s": "env_runner_restore_timeout_s",
    },
    "learners": {
        "num_learner_workers": "num_learners",
        "num_cpus_per_learner_worker": "num_cpus_per_learner",
        "num_gpus_per_learner_worker": "num_gpus_per_learner",
        "num_aggregation_workers": "num_aggregator_actors_per_learner",
        "max_requests_in_flight_per_aggregator_worker": (
            "max_requests_in_flight_per_aggregator_actor"
        ),
    },
    "resources": {
        "num_cpus_for_driver": "num_cpus_for_main_process",
        "num_cpus_for_local_worker": "num_cpus_for_main_process",
    },
    "evaluation": {
        "evaluation_num_workers": "evaluation_num_env_runners",
        "evaluation_num_episodes": "evaluation_duration",
        "custom_eval_function": "custom_evaluation_function",
        "dataset_num_iters_per_eval_runner": "dataset_num_iters_per_offline_eval_runner",
    },
    "training": {
        "num_sgd_iter": "num_epochs",
        "sgd_minibatch_size": "minibatch_size",
        "sgd_batchsize": "minibatch_size",
        "sgd_stepsize": "lr",
        "timesteps_per_batch": "train_batch_size",
        "shuffle_sequences": "shuffle_batch_per_epoch",
        "lambda": "lambda_",
        "target_update_frequency": "target_network_update_freq",
        "learning_starts": "num_steps_sampled_before_learning_starts",
        "buffer_size": "replay_buffer_config.capacity",
        "prioritized_replay_alpha": "replay_buffer_config.alpha",
        "prioritized_replay_beta": "replay_buffer_config.beta",
        "grad_norm_clipping": "grad_clip",
        "_train_batch_size_per_learner": "train_batch_size_per_learner",
    },
    "rl_module": {
        "model_config_dict": "model_config",
        "_model_config": "model_config",
        "hidden_layer_sizes": "model_config.fcnet_hiddens",
        "hidden_activation": "model_config.fcnet_activation",
        "post_fcnet_hiddens": "model_config.head_fcnet_hiddens",
        "post_fcnet_activation": "model_config.head_fcnet_activation",
        "fcnet_weights_initializer": "model_config.fcnet_kernel_initializer",
        "fcnet_weights_initializer_config": "model_config.fcnet_kernel_initializer_kwargs",
        "fcnet_bias_initializer_config": "model_config.fcnet_bias_initializer_kwargs",
    },
    "reporting": {
        "metrics_smoothing_episodes": "metrics_num_episodes_for_smoothing",
        "collect_metrics_timeout": "metrics_episode_collection_timeout_s",
        "min_iter_time_s": "min_time_s_per_iteration",
        "min_time_s_per_reporting": "min_time_s_per_iteration",
        "timesteps_per_iteration": "min_sample_timesteps_per_iteration",
        "min_sample_timesteps_per_reporting": "min_sample_timesteps_per_iteration",
        "min_train_timesteps_per_reporting": "min_train_timesteps_per_iteration",
    },
    "offline_data": {"input": "input_"},
    "api_stack": {
        "_enable_rl_module_api": "enable_rl_module_and_learner",
        "_enable_learner_api": "enable_rl_module_and_learner",
        "_enable_new_api_stack": "enable_rl_module_and_learner",
    },
}
RENAMES = {
    old: f"{section}.{new}" for section, names in _BY_SECTION.items() for old, new in names.items()
} | {old: new for adapter in ALGORITHMS.values() for old, new in adapter.renamed.items()}

SECTIONS = {"rollouts": "env_runners", "exploration": "env_runners", "multiagent": "multi_agent"}

STOP_KEYS = {
    **dict.fromkeys(("episode_reward_mean", "episode_return_mean", "return_mean"), "return"),
    **dict.fromkeys(
        ("timesteps_total", "num_env_steps_sampled", "num_env_steps_sampled_lifetime"), "env_steps"
    ),
    "training_iteration": "iterations",
    "time_total_s": "seconds",
}
"""Tune's stop keys, less any `env_runners/` or `sampler_results/` in front."""


def former_names(path: str) -> list[str]:
    renamed = RENAMES | {old: f"stop.{new}" for old, new in STOP_KEYS.items()}
    return [old for old, new in renamed.items() if new == path and not old.startswith("_")]


def former_sections(section: str) -> list[str]:
    return [old for old, new in SECTIONS.items() if new == section]
