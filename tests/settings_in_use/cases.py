"""For each setting that shapes training: another value, and the run in which that must matter."""

from tests.builders import RELAY, RELAY_RULES
from trainer.algorithms import ALGORITHMS
from trainer.spec.fields.catalog import MODEL, settings_of
from trainer.spec.paths import spec_from

ENV, ENV_CONFIG = "environment.env", "environment.env_config"
BATCH, PER_LEARNER = "training.train_batch_size", "training.train_batch_size_per_learner"

_SMALL = {
    ENV: "Pendulum-v1",
    ENV_CONFIG: {"max_episode_steps": 6},
    "env_runners.num_env_runners": 0,
    "learners.num_learners": 0,
    "reporting.min_time_s_per_iteration": 0,
    "debugging.log_sys_usage": False,
    BATCH: 16,
    f"{MODEL}.fcnet_hiddens": [4],
    "training.lr": 0.03,
}
_QUEUED = {
    "env_runners.rollout_fragment_length": 8,
    "reporting.min_sample_timesteps_per_iteration": 48,
}
_REPLAYED = {
    "env_runners.rollout_fragment_length": 4,
    "reporting.min_sample_timesteps_per_iteration": 12,
    "training.num_steps_sampled_before_learning_starts": 8,
    "training.target_network_update_freq": 4,
}
_RECORDED = {"offline_data.input_": "recorded", "offline_data.dataset_num_iters_per_learner": 1}
_OWN = {
    "PPO": {"training.minibatch_size": 8, "training.num_epochs": 2},
    "APPO": _QUEUED
    | {
        # Its circular buffer draws at random, while the learner thread runs on.
        "training.use_circular_buffer": False,
        "training.circular_buffer_num_batches": 1,
        "training.circular_buffer_iterations_per_batch": 1,
    },
    "IMPALA": _QUEUED,
    "DQN": _REPLAYED | {ENV: "CartPole-v1", ENV_CONFIG: {"max_episode_steps": 12}},
    "SAC": _REPLAYED | {f"{MODEL}.fusionnet_hiddens": [4], "training.lr": None},
    "BC": _RECORDED,
    "MARWIL": _RECORDED,
}
COVERED = tuple(_OWN)
"""Any other algorithm has a test file of its own in tests/algorithms."""

SEVERAL = {ENV: RELAY, ENV_CONFIG: None, "mapping": RELAY_RULES}
_LSTM = {
    f"{MODEL}.use_lstm": True,
    f"{MODEL}.lstm_cell_size": 4,
    f"{MODEL}.max_seq_len": 4,
    "training.replay_buffer_config.type": "EpisodeReplayBuffer",
}
_IMAGES = {
    ENV: "ALE/Pong-v5",
    ENV_CONFIG: None,
    "observations.atari": True,
    "observations.atari_size": 16,
    f"{MODEL}.conv_filters": [[2, 4, 4]],
    f"{MODEL}.fcnet_hiddens": None,
}
_HEAD = {f"{MODEL}.head_fcnet_hiddens": [4]}
_UNCLIPPED = {"training.vf_clip_param": 1e9}
_KL = {"training.use_kl_loss": True}
_STALE_TARGET = {
    "training.lr": 0.3,
    "training.target_network_update_freq": 1000,
    "reporting.min_sample_timesteps_per_iteration": 48,
    f"{MODEL}.fcnet_hiddens": [16],
}
"""Long enough for the network and its target to prefer different actions."""
_ATOMS = {"training.num_atoms": 5}
_EPOCHS = {"training.num_epochs": 2, "training.minibatch_size": 8}
EVALUATED = {"evaluation.evaluation_interval": 1, "evaluation.evaluation_duration": 2}
_NETWORKS = {"fcnet": {}, "fusionnet": {}, "head_fcnet": _HEAD, "lstm": _LSTM, "conv": _IMAGES}

CASES = {
    "debugging.seed": (1, EVALUATED),
    ENV: ("Acrobot-v1", {ENV: "CartPole-v1"}),
    ENV_CONFIG: ({"max_episode_steps": 4}, EVALUATED),
    "environment.clip_rewards": (0.1, {}),
    "environment.normalize_actions": (False, EVALUATED),
    "env_runners.batch_mode": ("complete_episodes", {}),
    "env_runners.explore": (False, EVALUATED),
    "env_runners.num_envs_per_env_runner": (2, EVALUATED),
    "env_runners.rollout_fragment_length": (2, {}),
    "evaluation.evaluation_interval": (2, EVALUATED),
    "evaluation.evaluation_duration": (3, EVALUATED),
    "evaluation.evaluation_duration_unit": ("timesteps", EVALUATED),
    "multi_agent.count_steps_by": ("agent_steps", SEVERAL),
    "multi_agent.policies_to_train": (["steady"], SEVERAL),
    "reporting.min_sample_timesteps_per_iteration": (64, {}),
    "reporting.min_train_timesteps_per_iteration": (200, {}),
    BATCH: (32, {}),
    PER_LEARNER: (32, {}),
    "training.lr": (0.001, {}),
    "training.actor_lr": (0.01, {}),
    "training.critic_lr": (0.01, {}),
    "training.alpha_lr": (0.1, {}),
    "training.gamma": (0.5, {}),
    "training.lambda_": (0.5, {}),
    "training.grad_clip": (0.001, {}),
    "training.grad_clip_by": ("value", {"training.grad_clip": 0.001}),
    "training.num_epochs": (3, {}),
    "training.minibatch_size": (16, _EPOCHS),
    "training.shuffle_batch_per_epoch": (lambda default: not default, _EPOCHS),
    "training.clip_param": (0.001, {}),
    "training.entropy_coeff": ([[0, 0.5], [50, 2]], {}),
    "training.use_kl_loss": (lambda default: not default, {}),
    "training.kl_coeff": (5, _KL),
    "training.kl_target": (1000, _KL | {"training.lr": 0.3}),
    "training.use_critic": (False, _UNCLIPPED),
    "training.vf_clip_param": (1000, {}),
    "training.vf_loss_coeff": (0, _UNCLIPPED),
    "training.vtrace_clip_rho_threshold": (0.1, {}),
    "training.vtrace_clip_pg_rho_threshold": (0.1, {}),
    "training.broadcast_interval": (5, {}),
    "training.tau": (0.5, {}),
    # At SAC's own tau, the targets' move is lost in the rounding of the trained weights.
    "training.target_network_update_freq": (1000, {"training.tau": 0.5}),
    "training.circular_buffer_num_batches": (100, {}),
    "training.circular_buffer_iterations_per_batch": (100, {}),
    "training.num_steps_sampled_before_learning_starts": (40, {}),
    "training.training_intensity": (12, {}),
    "training.n_step": (3, {}),
    "training.replay_buffer_config.type": ("EpisodeReplayBuffer", {}),
    "training.replay_buffer_config.capacity": (16, {}),
    "training.replay_buffer_config.alpha": (0.01, {}),
    "training.replay_buffer_config.beta": (1, {}),
    "training.epsilon": (0, {}),
    "training.double_q": (False, _STALE_TARGET),
    "training.dueling": (False, {}),
    "training.td_error_loss_fn": ("mse", {}),
    "training.num_atoms": (5, {}),
    "training.v_min": (-2, _ATOMS),
    "training.v_max": (2, _ATOMS),
    "training.burn_in_len": (2, _LSTM),
    "training.burnin_len": (2, _LSTM),
    "training.twin_q": (False, {}),
    "training.initial_alpha": (0.1, {}),
    "training.target_entropy": (5, {}),
    "training.beta": (0.5, {}),
    "training.vf_coeff": (0, {}),
    "training.bc_logstd_coeff": (0.5, {}),
    "training.moving_average_sqd_adv_norm_start": (10, {}),
    "training.moving_average_sqd_adv_norm_update_rate": (0.5, {}),
    f"{MODEL}.fcnet_hiddens": ([5], {}),
    f"{MODEL}.fusionnet_hiddens": ([5], {}),
    f"{MODEL}.head_fcnet_hiddens": ([5], {}),
    f"{MODEL}.conv_filters": ([[3, 4, 4]], _IMAGES),
    f"{MODEL}.fcnet_use_layernorm": (True, {}),
    f"{MODEL}.head_fcnet_use_layernorm": (True, _HEAD),
    f"{MODEL}.vf_share_layers": (lambda default: not default, {}),
    f"{MODEL}.free_log_std": (True, {}),
    f"{MODEL}.log_std_clip_param": (0.01, {}),
    f"{MODEL}.use_lstm": (True, _LSTM | {f"{MODEL}.use_lstm": None}),
    f"{MODEL}.lstm_cell_size": (5, _LSTM),
    f"{MODEL}.max_seq_len": (2, _LSTM),
}
"""By path: the value, or a function of the default, and what else the run needs for it to count."""

for _part, _needs in _NETWORKS.items():
    if _part != "lstm":
        CASES[f"{MODEL}.{_part}_activation"] = ("silu", _needs)
    for _name in (f"{MODEL}.{_part}_{tensor}_initializer" for tensor in ("kernel", "bias")):
        CASES[_name] = ("normal_", _needs)
        CASES[f"{_name}_kwargs"] = ({"std": 0.5}, _needs | {_name: "normal_"})


def small(algorithm, *changes):
    """A spec that trains in a small part of a second. None takes a value out."""
    values = {"algorithm": algorithm} | _SMALL | _OWN[algorithm]
    for change in changes:
        values |= change
    buffer = "training.replay_buffer_config.type"
    if algorithm != "PPO":
        values.pop("training.vf_clip_param", None)
    if not ALGORITHMS[algorithm].off_policy:
        values.pop(buffer, None)
    elif "mapping" in values:
        values[buffer] = "MultiAgent" + values.get(buffer, "PrioritizedEpisodeReplayBuffer")
    return spec_from({path: value for path, value in values.items() if value is not None})


def case_of(algorithm, path):
    """Returns the setting's other value, and what else the run needs."""
    value, needs = CASES[path]
    return value(settings_of(algorithm)[path].default) if callable(value) else value, needs
