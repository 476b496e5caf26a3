"""Changes a run's config so that it trains on a probe, briefly and in one process.

The network, the Learner and the connectors stay. The rates, batch sizes and schedules do not: they
are tuned for the real task, and would take minutes to show anything.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.rl_module import RLModule

from trainer import ray_internals
from trainer.diagnostics.probes.catalog import GAMMA, Probe
from trainer.envs.spaces import leaves_of
from trainer.queueing.learner import Queued, with_queue
from trainer.sources.overrides import set_values
from trainer.spec.fields.catalog import MODEL

ENV = "rlweb-probe"
ENVS = 16
_FRAGMENT = 2


class Tuning(NamedTuple):
    """The settings that depend on a module's size."""

    rate: float = 1e-3
    entropy_coeff: float = 0.1
    """It keeps a policy from settling on one action before it can tell A from B."""


def tuning_for(module: RLModule) -> Tuning:
    """Chooses a rate at which one of Adam's steps moves an output by a tenth or so.

    Adam moves every weight by about the rate, so the effect grows with a layer's inputs. Entropy
    grows with an action's parts, and the reward does not.
    """
    weights = module.parameters()
    inputs = max((weight[0].numel() for weight in weights if weight.ndim > 1), default=1)
    leaves = leaves_of(module.action_space) if module.action_space is not None else ()
    parts = sum(math.prod(leaf.shape or ()) for _, leaf in leaves)
    return Tuning(min(max(0.2 / inputs, 1e-4), 5e-3), 0.1 / max(parts, 1))


def own_learner_of(config: AlgorithmConfig) -> type:
    """Returns the config's Learner class, without the queue that a job has added."""
    learner = config.learner_class
    return learner.__bases__[-1] if issubclass(learner, Queued) else learner


def isolate(config: AlgorithmConfig) -> None:
    """Takes out the other processes and the GPUs, and all code that may need the real task."""
    config.environment(ENV, disable_env_checking=True)
    config.env_runners(
        num_env_runners=0,
        create_local_env_runner=True,
        num_envs_per_env_runner=ENVS,
        num_gpus_per_env_runner=0,
        gym_env_vectorize_mode="sync",
        batch_mode="truncate_episodes",
        explore=True,
    )
    config.env_runner_cls = None
    config.learners(num_learners=0, num_gpus_per_learner=0, num_aggregator_actors_per_learner=0)
    config.framework(torch_compile_learner=False, torch_compile_worker=False)
    config.multi_agent(count_steps_by="env_steps")
    config.offline_data(output=None)
    config.evaluation(
        evaluation_interval=None,
        evaluation_num_env_runners=0,
        evaluation_parallel_to_training=False,
        evaluation_config=None,
        custom_evaluation_function=None,
    )
    config.reporting(
        min_time_s_per_iteration=0,
        min_sample_timesteps_per_iteration=0,
        min_train_timesteps_per_iteration=0,
    )
    for name in vars(config):
        if name.startswith("callbacks_on_"):
            setattr(config, name, None)
    if config.model_config.get("use_lstm"):  # Sequences are padded, and an episode has two steps.
        set_values(config, {f"{MODEL}.max_seq_len": 4})


def for_probe(
    isolated: AlgorithmConfig, probe: Probe, tunings: Mapping[str, Tuning], learner: type
) -> AlgorithmConfig:
    """Returns a copy whose iteration is a small sample and about eight updates."""
    config = isolated.copy(copy_frozen=False)
    is_asynchronous = hasattr(config, "vtrace")
    # The queue passes on an error of the learner's thread, which RLlib would only log.
    config.learners(learner_class=with_queue(learner, None) if is_asynchronous else learner)
    values = _values(config, probe)
    config.env_runners(rollout_fragment_length=values.pop("rollout_fragment_length"))
    for name, value in (values | _tuned(config, min(tunings.values(), default=Tuning()))).items():
        if hasattr(config, name):
            setattr(config, name, value)
    config.training(train_batch_size_per_learner=ENVS * config.rollout_fragment_length)
    by_module = config.algorithm_config_overrides_per_module
    ray_internals.module_configs(config).clear()  # These copies have the old values.
    for module in tunings.keys() & config.policies if config.is_multi_agent else ():
        kept = {k: v for k, v in by_module.get(module, {}).items() if k not in values}
        by_module[module] = kept | _tuned(config, tunings[module])
    return config


def _tuned(config: AlgorithmConfig, tuning: Tuning) -> dict[str, float]:
    rate = tuning.rate
    if hasattr(config, "actor_lr"):  # A quicker actor saturates before its critic knows the way.
        return {"actor_lr": rate / 2, "critic_lr": rate, "alpha_lr": 1e-9}
    has_entropy = hasattr(config, "vf_loss_coeff")
    return {"lr": rate} | ({"entropy_coeff": tuning.entropy_coeff} if has_entropy else {})


def _values(config: AlgorithmConfig, probe: Probe) -> dict[str, Any]:
    """Returns values by attribute. A config gets those that it has."""
    if hasattr(config, "training_intensity"):
        return {
            "gamma": GAMMA,
            "rollout_fragment_length": _FRAGMENT,
            "training_intensity": 8,
            "num_steps_sampled_before_learning_starts": 0,
            "n_step": 1,
            "burn_in_len": 0,
            "target_network_update_freq": 1,
            "tau": 1.0,
            "epsilon": 1.0,
            "v_min": -2.0,
            "v_max": 2.0,
            # SAC's values include the entropy, which must then be too small to count.
            "initial_alpha": 0.1 if probe.rewards_actions else 1e-3,
        }
    fragment = 2 * _FRAGMENT if probe.rewards_actions else _FRAGMENT
    return {
        "gamma": GAMMA,
        "rollout_fragment_length": fragment,
        "num_epochs": 6 if hasattr(config, "vtrace") else 4,
        "minibatch_size": None if hasattr(config, "vtrace") else ENVS * fragment,
        "vf_loss_coeff": 1.0,
        "vf_clip_param": 1e6,
        "clip_param": 0.3,
        "kl_coeff": 0.05,
        "kl_target": 0.5,
        "broadcast_interval": 1,
        "use_env_runner_state_server": False,
        "use_circular_buffer": False,
        "circular_buffer_num_batches": 1,
        "circular_buffer_iterations_per_batch": 1,
        "target_network_update_freq": 1,
        "tau": 1.0,
    }
