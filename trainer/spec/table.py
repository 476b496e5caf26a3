"""What RLlib's signatures do not say: ranges, choices, what comes first and what is not on offer.

Keys are a setting's path. Anything else takes its kind from its annotation; numbers are 0 or more.
"""

from trainer.spec.kinds import (
    Boolean,
    Choice,
    Either,
    Kind,
    ListOf,
    MappingOf,
    ModuleName,
    Nullable,
    Number,
    Schedule,
    Text,
)

SECTIONS = {
    "environment": "Environment",
    "training": "Training",
    "rl_module": "Network",
    "env_runners": "Env runners",
    "learners": "Learners",
    "multi_agent": "Multi-agent",
    "evaluation": "Evaluation",
    "resources": "Resources",
    "reporting": "Reporting",
    "fault_tolerance": "Fault tolerance",
    "debugging": "Debugging",
}

MAX_SEED = 2**31 - 1

_COUNT = Number(1, whole=True)
_ACTORS = Number(0, 2000, whole=True)
_AMOUNT = Number(0)
_POSITIVE = Number(0, above=True)
_SHARE = Number(0, 1)
_AUTO = Choice(("auto",))
_RATE = Schedule(_POSITIVE)
_RESOURCES = MappingOf("resources with amounts, such as {licence: 1}", _AMOUNT)
_LAYERS = ListOf(_COUNT, "layer sizes, such as 64, 64")
_MODULES = ListOf(ModuleName(), "module names, such as hunter, prey")
ACTIVATION = Choice(("tanh", "relu", "elu", "silu", "swish", "linear"))
INITIALIZER = Choice(
    (
        *("orthogonal_", "xavier_uniform_", "xavier_normal_", "kaiming_uniform_"),
        *("kaiming_normal_", "uniform_", "normal_", "trunc_normal_"),
        *("constant_", "zeros_", "ones_"),
    )
)
REPLAY_BUFFERS = Choice(
    (
        *("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer"),
        *("MultiAgentEpisodeReplayBuffer", "MultiAgentPrioritizedEpisodeReplayBuffer"),
    )
)

KINDS: dict[str, Kind] = {
    "environment.env": Text(),
    "environment.clip_rewards": Either(_POSITIVE, Boolean()),
    "env_runners.num_env_runners": _ACTORS,
    "env_runners.num_envs_per_env_runner": _COUNT,
    "env_runners.num_cpus_per_env_runner": _AMOUNT,
    "env_runners.custom_resources_per_env_runner": _RESOURCES,
    "env_runners.gym_env_vectorize_mode": Choice(("sync", "async", "vector_entry_point")),
    "env_runners.merge_env_runner_states": Either(Choice(("training_only",)), Boolean()),
    "env_runners.rollout_fragment_length": Either(_COUNT, _AUTO),
    "env_runners.batch_mode": Choice(("truncate_episodes", "complete_episodes")),
    "env_runners.max_requests_in_flight_per_env_runner": _COUNT,
    "env_runners.sample_timeout_s": Nullable(_POSITIVE),
    "learners.num_learners": _ACTORS,
    "learners.num_cpus_per_learner": Either(_AMOUNT, _AUTO),
    "learners.custom_resources_per_learner": _RESOURCES,
    "learners.num_aggregator_actors_per_learner": _ACTORS,
    "training.lr": _RATE,
    "training.actor_lr": _RATE,
    "training.critic_lr": _RATE,
    "training.alpha_lr": _RATE,
    "training.entropy_coeff": Schedule(_AMOUNT),
    "training.epsilon": Schedule(_SHARE),
    "training.gamma": _SHARE,
    "training.lambda_": _SHARE,
    "training.tau": Number(0, 1, above=True),
    "training.grad_clip": Nullable(_POSITIVE),
    "training.grad_clip_by": Choice(("value", "norm", "global_norm")),
    "training.train_batch_size": _COUNT,
    "training.train_batch_size_per_learner": _COUNT,
    "training.num_epochs": _COUNT,
    "training.minibatch_size": Nullable(_COUNT),
    "training.broadcast_interval": _COUNT,
    "training.learner_queue_size": _COUNT,
    "training.circular_buffer_num_batches": _COUNT,
    "training.circular_buffer_iterations_per_batch": _COUNT,
    "training.simple_queue_size": _COUNT,
    "training.initial_alpha": _POSITIVE,
    "training.training_intensity": _POSITIVE,
    "training.target_entropy": Either(Number(), _AUTO),
    "training.n_step": Either(_COUNT, ListOf(_COUNT, "a range such as [1, 5]", length=2)),
    "training.num_atoms": _COUNT,
    "training.v_min": Number(),
    "training.v_max": Number(),
    "training.td_error_loss_fn": Choice(("huber", "mse")),
    "training.replay_buffer_config.type": REPLAY_BUFFERS,
    "training.replay_buffer_config.capacity": _COUNT,
    "training.replay_buffer_config.alpha": _SHARE,
    "training.replay_buffer_config.beta": _SHARE,
    "rl_module.model_config.fcnet_hiddens": _LAYERS,
    "rl_module.model_config.head_fcnet_hiddens": _LAYERS,
    "rl_module.model_config.fusionnet_hiddens": _LAYERS,
    "rl_module.model_config.max_seq_len": _COUNT,
    "rl_module.model_config.lstm_cell_size": _COUNT,
    "rl_module.model_config.conv_filters": ListOf(
        ListOf(
            Either(_COUNT, ListOf(_COUNT, "a pair", length=2)),
            "[filters, kernel, stride]",
            length=3,
        ),
        "a list of [filters, kernel, stride], such as [[16, 4, 2], [32, 4, 2]]",
    ),
    "multi_agent.policies": _MODULES,
    "multi_agent.policies_to_train": _MODULES,
    "multi_agent.count_steps_by": Choice(("env_steps", "agent_steps")),
    "evaluation.evaluation_num_env_runners": _ACTORS,
    "evaluation.evaluation_duration": Either(_COUNT, _AUTO),
    "evaluation.evaluation_duration_unit": Choice(("episodes", "timesteps")),
    "resources.num_cpus_for_main_process": _AMOUNT,
    "resources.custom_resources_for_main_process": _RESOURCES,
    "resources.placement_strategy": Choice(("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")),
    "reporting.metrics_num_episodes_for_smoothing": Number(1, 100_000, whole=True),
    "reporting.min_time_s_per_iteration": Nullable(_AMOUNT),
    "debugging.log_level": Choice(("DEBUG", "INFO", "WARN", "ERROR")),
    "debugging.seed": Number(0, MAX_SEED, whole=True),
}

FIRST = {
    "environment": ("env", "env_config"),
    "rl_module": ("model_config.fcnet_hiddens", "model_config.fcnet_activation"),
    "env_runners": ("num_env_runners", "num_envs_per_env_runner", "rollout_fragment_length"),
    "learners": ("num_learners", "num_gpus_per_learner"),
    "multi_agent": ("policies", "policies_to_train"),
    "evaluation": ("evaluation_interval", "evaluation_duration", "evaluation_num_env_runners"),
    "resources": ("num_cpus_for_main_process",),
    "reporting": ("metrics_num_episodes_for_smoothing",),
    "debugging": ("seed",),
}

HELP = {
    "environment.env": "A Gymnasium id, or pettingzoo: and a PettingZoo id.",
    "environment.env_config": "Arguments for the environment, such as {max_cycles: 50}.",
    "multi_agent.policies": "The modules. If left empty, those that the mapping rules name.",
    "multi_agent.policies_to_train": "The modules that learn. If left empty, all of them.",
    "evaluation.evaluation_config": "Settings that differ in evaluation, such as {explore: false}.",
    "rl_module.algorithm_config_overrides_per_module": (
        "Training settings that differ by module, such as {prey: {lr: 0.0001}}."
    ),
    "reporting.metrics_num_episodes_for_smoothing": (
        "How many of the latest episodes return_mean, and so the return stop condition, averages."
    ),
    "debugging.seed": "Seeds Python, NumPy, torch and the environments. If empty, one is drawn.",
    "rl_module.model_config.lstm_use_prev_action": "Whether the LSTM also sees the last action.",
    "rl_module.model_config.lstm_use_prev_reward": "Whether the LSTM also sees the last reward.",
    "rl_module.model_config.fusionnet_hiddens": (
        "Sizes of the layers that join observation and action in SAC's critics."
    ),
    "training.vtrace_clip_rho_threshold": "V-trace's cap on importance weights, for value targets.",
    "training.vtrace_clip_pg_rho_threshold": "V-trace's cap on importance weights, for the policy.",
    "training.replay_buffer_config.type": "The replay buffer. Several agents need a MultiAgent one.",
    "training.replay_buffer_config.capacity": "How many env steps the buffer holds.",
    "training.replay_buffer_config.alpha": "How strongly a prioritized buffer favours large errors.",
    "training.replay_buffer_config.beta": "How fully a prioritized buffer corrects for that bias.",
}


def _each(reason: str, **sections: str) -> dict[str, str]:
    return {
        f"{section}.{name}": reason for section in sections for name in sections[section].split()
    }


REFUSED = {
    **_each(
        "It takes Python code or objects, which a spec cannot hold.",
        environment="observation_space action_space",
        env_runners="""env_runner_cls env_to_module_connector module_to_env_connector
            sample_collector""",
        learners="learner_class learner_connector",
        training="learner_class learner_connector before_learn_on_batch",
        rl_module="rl_module_spec",
        multi_agent="observation_fn",
        evaluation="custom_evaluation_function off_policy_estimation_methods",
        reporting="custom_stats_cls_lookup",
    ),
    **_each(
        "It is for evaluating on offline data, which rlweb does not offer.",
        evaluation="""ope_split_batch_by_episode offline_evaluation_interval
            num_offline_eval_runners offline_evaluation_type offline_eval_runner_class
            offline_loss_for_module_fn offline_eval_batch_size_per_runner
            dataset_num_iters_per_offline_eval_runner offline_eval_rl_module_inference_only
            num_cpus_per_offline_eval_runner num_gpus_per_offline_eval_runner
            custom_resources_per_offline_eval_runner offline_evaluation_timeout_s
            max_requests_in_flight_per_offline_eval_runner broadcast_offline_eval_runner_states
            validate_offline_eval_runners_after_construction restart_failed_offline_eval_runners
            ignore_offline_eval_runner_failures max_num_offline_eval_runner_restarts
            offline_eval_runner_health_probe_timeout_s offline_eval_runner_restore_timeout_s""",
    ),
    **_each(
        "It belongs in the learners section.",
        training="add_default_connectors_to_learner_pipeline learner_config_dict",
    ),
    **_each("It belongs in the environment section.", training="clip_actions"),
    **_each(
        "It is a switch for RLlib's own tests.",
        training="_deterministic_loss _use_beta_distribution",
        debugging="_env_runners_only _skip_learners",
    ),
    "multi_agent.policy_mapping_fn": "Write mapping rules instead.",
}
"""Settings that a spec may not hold, with the reason."""

OLD_STACK = {
    **_each(
        "",
        environment="render_env is_atari action_mask_key",
        env_runners="""use_worker_filter_stats update_worker_filter_stats exploration_config
            remote_worker_envs remote_env_batch_wait_ms preprocessor_pref observation_filter
            enable_tf1_exec_eagerly sampler_perf_stats_ema_coef compress_observations""",
        training="""optimizer num_multi_gpu_tower_stacks minibatch_buffer_size replay_proportion
            replay_buffer_num_slots learner_queue_timeout opt_type decay momentum
            _separate_vf_optimizer _lr_vf store_buffer_in_checkpoints noisy sigma0
            categorical_distribution_temperature adam_epsilon use_gae""",
        multi_agent="policy_map_capacity policy_states_are_swappable",
        resources="_fake_gpus",
        reporting="keep_per_episode_custom_metrics metrics_episode_collection_timeout_s",
        debugging="fake_sampler",
    ),
    **_each("rl_module.model_config", training="model q_model_config policy_model_config hiddens"),
    "training.optimization_config": "actor_lr, critic_lr and alpha_lr",
    "training.lr_schedule": "a schedule in training.lr",
    "training.entropy_coeff_schedule": "a schedule in training.entropy_coeff",
    "resources.num_gpus": "learners.num_gpus_per_learner",
}
"""Settings that only RLlib's old API stack reads, with what replaces them."""

OLD_STACK_IN = {
    "IMPALA": {"training.epsilon": ""},
    "APPO": {
        "training.epsilon": "",
        "training.learner_queue_size": "circular_buffer_num_batches or simple_queue_size",
    },
}
