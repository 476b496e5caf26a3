"""What RLlib's signatures do not say: ranges, choices, and what comes first.

Keys are a setting's path. Anything else takes its kind from its annotation; numbers are 0 or more.
A setting of one algorithm alone is described by its adapter, in `trainer.algorithms`.
"""

from typing import Any

from trainer.spec.fields.value_types import (
    Always,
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
    "offline_data": "Offline data",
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
    "framework": "Framework",
    "experimental": "Experimental",
    "api_stack": "API stack",
    "callbacks": "Callbacks",
    "checkpointing": "Checkpointing",
    "python_environment": "Python environment",
}

ENV = "environment.env"
SEED = "debugging.seed"
MAX_SEED = 2**31 - 1
STRATEGIES = ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD")

_COUNT = Number(1, whole=True)
_ACTORS = Number(0, 2000, whole=True)
_AMOUNT = Number(0)
_RESOURCE = Number(0, 1_000_000)
_POSITIVE = Number(0, above=True)
_SHARE = Number(0, 1)
_AUTO = Choice(("auto",))
_RATE = Schedule(_POSITIVE)
_RESOURCES = MappingOf("resources with amounts, such as {licence: 1}", _RESOURCE)
LAYERS = ListOf(_COUNT, "layer sizes, such as 64, 64")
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

_NEW_STACK = Always(True, "rlweb runs RLlib's new API stack only.")

GROUPS: dict[str, dict[str, tuple[Kind, Any, str]]] = {
    "offline_data.map_batches_kwargs": {
        "concurrency": (
            Number(1, 2000, whole=True),
            None,
            "Ray Data actors that prepare batches. By default 2 or more.",
        ),
        "num_cpus": (_RESOURCE, 1, "CPUs for each of those actors, outside the run's bundles."),
        "zero_copy_batch": (Boolean(), True, "Whether they read batches without a copy."),
    },
    "offline_data.iter_batches_kwargs": {
        "prefetch_batches": (Number(0, whole=True), 2, "Batches that a learner fetches ahead."),
        "local_shuffle_buffer_size": (_COUNT, None, "Rows among which a learner shuffles."),
        "local_shuffle_seed": (Number(0, whole=True), None, "The seed of that shuffle."),
    },
    "offline_data.input_read_method_kwargs": {
        "override_num_blocks": (_COUNT, None, "Blocks that the data set is read into."),
        "concurrency": (_COUNT, None, "The most tasks that read at once."),
    },
    "offline_data.prelearner_buffer_kwargs": {
        "capacity": (_COUNT, None, "Steps that episodes are sampled from. By default 10 batches."),
    },
    "framework.torch_ddp_kwargs": {
        "find_unused_parameters": (Boolean(), False, "Allow for parameters with no gradient."),
        "broadcast_buffers": (
            Boolean(),
            True,
            "Send buffers to all learners at each forward pass.",
        ),
        "static_graph": (Boolean(), False, "Promise that every update uses the same parameters."),
        "bucket_cap_mb": (_POSITIVE, None, "Megabytes of gradients that are exchanged at once."),
    },
}
"""Dicts that RLlib hands to another library, which would take code too. Kind, default and help."""

KINDS: dict[str, Kind] = {
    ENV: Text(),
    "environment.clip_rewards": Either(_POSITIVE, Boolean()),
    "offline_data.input_": Text(),
    "offline_data.input_read_method": Always("read_parquet", "Data sets are Parquet."),
    "offline_data.input_read_schema": MappingOf("columns with their names, as {obs: o_t}", Text()),
    "offline_data.input_read_batch_size": _COUNT,
    "offline_data.input_compress_columns": ListOf(Text(), "columns, such as obs, new_obs"),
    "offline_data.dataset_num_iters_per_learner": _COUNT,
    "env_runners.num_env_runners": _ACTORS,
    "env_runners.num_envs_per_env_runner": _COUNT,
    "env_runners.num_cpus_per_env_runner": _RESOURCE,
    "env_runners.custom_resources_per_env_runner": _RESOURCES,
    "env_runners.gym_env_vectorize_mode": Choice(("sync", "async", "vector_entry_point")),
    "env_runners.merge_env_runner_states": Either(Choice(("training_only",)), Boolean()),
    "env_runners.rollout_fragment_length": Either(_COUNT, _AUTO),
    "env_runners.batch_mode": Choice(("truncate_episodes", "complete_episodes")),
    "env_runners.max_requests_in_flight_per_env_runner": _COUNT,
    "env_runners.sample_timeout_s": Nullable(_POSITIVE),
    "env_runners.num_gpus_per_env_runner": _RESOURCE,
    "learners.num_gpus_per_learner": _RESOURCE,
    "learners.num_learners": _ACTORS,
    "learners.num_cpus_per_learner": Either(_RESOURCE, _AUTO),
    "learners.custom_resources_per_learner": _RESOURCES,
    "learners.num_aggregator_actors_per_learner": _ACTORS,
    "training.lr": _RATE,
    "training.entropy_coeff": Schedule(_AMOUNT),
    "training.gamma": _SHARE,
    "training.tau": Number(0, 1, above=True),
    "training.grad_clip": Nullable(_POSITIVE),
    "training.grad_clip_by": Choice(("value", "norm", "global_norm")),
    "training.train_batch_size": _COUNT,
    "training.train_batch_size_per_learner": _COUNT,
    "training.num_epochs": _COUNT,
    "training.minibatch_size": Nullable(_COUNT),
    "training.training_intensity": _POSITIVE,
    "training.n_step": Either(_COUNT, ListOf(_COUNT, "a range such as [1, 5]", length=2)),
    "training.replay_buffer_config.type": REPLAY_BUFFERS,
    "training.replay_buffer_config.capacity": _COUNT,
    "training.replay_buffer_config.alpha": _SHARE,
    "training.replay_buffer_config.beta": _SHARE,
    "rl_module.model_config.fcnet_hiddens": LAYERS,
    "rl_module.model_config.head_fcnet_hiddens": LAYERS,
    "rl_module.model_config.fusionnet_hiddens": LAYERS,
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
    "evaluation.evaluation_interval": Number(0, whole=True),
    "evaluation.offline_evaluation_interval": _COUNT,
    "evaluation.offline_evaluation_type": Choice(("eval_loss", "pdis", "is")),
    "evaluation.num_offline_eval_runners": _ACTORS,
    "evaluation.offline_eval_batch_size_per_runner": _COUNT,
    "evaluation.dataset_num_iters_per_offline_eval_runner": _COUNT,
    "evaluation.num_cpus_per_offline_eval_runner": _RESOURCE,
    "evaluation.num_gpus_per_offline_eval_runner": _RESOURCE,
    "evaluation.custom_resources_per_offline_eval_runner": _RESOURCES,
    "resources.num_cpus_for_main_process": _RESOURCE,
    "resources.custom_resources_for_main_process": _RESOURCES,
    "resources.placement_strategy": Choice(STRATEGIES),
    "reporting.metrics_num_episodes_for_smoothing": Number(1, 100_000, whole=True),
    "reporting.min_time_s_per_iteration": Nullable(_AMOUNT),
    "debugging.log_level": Choice(("DEBUG", "INFO", "WARN", "ERROR")),
    "debugging.seed": Number(0, MAX_SEED, whole=True),
    "framework.framework": Always("torch", "RLlib's new API stack runs on PyTorch only."),
    "framework.torch_compile_learner_what_to_compile": Choice(("forward_train", "complete_update")),
    "framework.torch_compile_learner_dynamo_backend": Choice(
        ("inductor", "aot_eager", "eager", "cudagraphs")
    ),
    "framework.torch_compile_learner_dynamo_mode": Choice(
        ("default", "reduce-overhead", "max-autotune")
    ),
    "experimental._validate_config": Always(True, "rlweb launches only what RLlib has validated."),
    "api_stack.enable_rl_module_and_learner": _NEW_STACK,
    "api_stack.enable_env_runner_and_connector_v2": _NEW_STACK,
}

FIRST = {
    "environment": ("env", "env_config"),
    "offline_data": (
        *("input_", "dataset_num_iters_per_learner"),
        *("map_batches_kwargs.concurrency", "map_batches_kwargs.num_cpus"),
    ),
    "rl_module": ("model_config.fcnet_hiddens", "model_config.fcnet_activation"),
    "env_runners": ("num_env_runners", "num_envs_per_env_runner", "rollout_fragment_length"),
    "learners": ("num_learners", "num_gpus_per_learner"),
    "multi_agent": ("policies", "policies_to_train"),
    "evaluation": ("evaluation_interval", "evaluation_duration", "evaluation_num_env_runners"),
    "resources": ("num_cpus_for_main_process", "placement_strategy"),
    "reporting": ("metrics_num_episodes_for_smoothing",),
    "debugging": ("seed",),
}

HELP = {
    ENV: (
        "A Gymnasium id; pettingzoo: and a PettingZoo id; or code: and a name in your package. "
        "Type any part of one to search."
    ),
    "environment.clip_rewards": (
        "Clips the rewards that the learner sees: true to their sign, a number to that size. "
        "Returns keep the true rewards."
    ),
    "environment.env_config": "Arguments for the environment. Values are YAML: 8, true, [1, 2].",
    "offline_data.input_": "The name of a data set, recorded from a checkpoint or registered.",
    "offline_data.input_read_method": "How Ray Data reads the data set.",
    "offline_data.input_read_episodes": "Whether the data set's rows are whole episodes.",
    "offline_data.dataset_num_iters_per_learner": "Each learner's updates in an iteration.",
    "training.lr": "The learning rate. A schedule is linear between its points, over env steps.",
    "training.tau": "The share of the network's weights that its target takes at each update.",
    "framework.framework": "The deep learning library.",
    "multi_agent.policies": "The modules. If left empty, those that the mapping rules name.",
    "multi_agent.policies_to_train": "The modules that learn. If left empty, all of them.",
    "evaluation.evaluation_config": "Settings that differ in evaluation, such as explore: false.",
    "rl_module.algorithm_config_overrides_per_module": (
        "Training settings that differ by module: its name, then such as {lr: 0.0001}."
    ),
    "reporting.metrics_num_episodes_for_smoothing": (
        "How many of the latest episodes return_mean, and so the return stop condition, averages."
    ),
    "debugging.seed": "Seeds Python, NumPy, torch and the environments. If empty, one is drawn.",
    "training.replay_buffer_config.type": "Several agents need a MultiAgent buffer.",
    "training.replay_buffer_config.capacity": "How many env steps the buffer holds.",
    "training.replay_buffer_config.alpha": "How much a prioritized buffer favours large errors.",
    "training.replay_buffer_config.beta": "How fully a prioritized buffer corrects for that bias.",
}

DERIVED = {
    "training.train_batch_size_per_learner": "a share of the batch of {}",
    "offline_data.input_read_episodes": "as the data set has it",
    "offline_data.input_": "a data set's name",
    "observations.frame_stack": "1, or 4 with atari",
    "environment.clip_rewards": "false, or true with observations.atari",
}
"""Settings with no fixed default, and what to show in its place."""

ATTRIBUTES = {
    "framework.framework": "framework_str",
    "evaluation.dataset_num_iters_per_offline_eval_runner": "dataset_num_iters_per_eval_runner",
}
"""Where a config keeps an argument under another name."""
