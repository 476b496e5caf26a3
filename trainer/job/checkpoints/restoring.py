"""Puts a checkpoint into a newly built Algorithm, whose config may differ from the saved one.

`Algorithm.restore_from_path` will not do. It fails for offline algorithms, does not wait for the
runners, and brings back the saved learning rate and `policies_to_train`.
"""

import pickle
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import torch
from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core.learner.learner import Learner
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from trainer import ray_internals
from trainer.job import inspection, weights
from trainer.job.checkpoints import saving
from trainer.job.checkpoints.saving import Extras
from trainer.report.foreign import MODULES
from trainer.user_code import CodeError

_SAMPLED = "num_env_steps_sampled_lifetime"
_RLLIBS_COMPONENTS = ("learner_group", "env_runner", "eval_env_runner", *saving.CONNECTORS)


def restore(algorithm: Algorithm, folder: Path, extras: Extras, new: Collection[str] = ()) -> None:
    """Restores the learners, runners, counters and callbacks.

    The modules in `new` need not be in the checkpoint.
    """
    built = inspection.layers(algorithm)
    expected = {
        module: layers
        for module, layers in built.items()
        if layers and (module in extras.layers or module not in new)
    }
    verify_layers(expected, extras.layers)
    counters = {"stats": extras.counters}
    state = {"metrics_logger": counters, "training_iteration": extras.iteration}
    algorithm.set_state(_own_state(algorithm, folder) | state)
    for name, component in algorithm.get_checkpointable_components():
        if name not in _RLLIBS_COMPONENTS:
            component.restore_from_path(folder / name)
    ray_internals.set_time_total(algorithm, extras.time_total)
    key = ("env_runners", _SAMPLED) if algorithm.config.is_online else _SAMPLED
    if not extras.counters:
        _start_counting_from(algorithm, extras.progress["env_steps"])
    sampled = int(algorithm.metrics.peek(key, default=0))

    learners = algorithm.learner_group
    learners.restore_from_path(folder / "learner_group")
    trained = algorithm.config.policies_to_train
    repair = partial(_repair_learner, extras, sampled, trained, saving.learner_state(algorithm))
    inspection.answers(learners.foreach_learner(repair))
    _restore_runners(algorithm, extras, sampled)
    _refill_replay_buffer_first(algorithm, sampled)

    for name, callback in saving.callbacks_with_state(algorithm).items():
        if name in extras.callbacks:
            callback.set_state(extras.callbacks[name])
    make_callback(
        "on_checkpoint_loaded",
        callbacks_objects=algorithm.callbacks,
        callbacks_functions=algorithm.config.callbacks_on_checkpoint_loaded,
        kwargs={"algorithm": algorithm},
    )


def _own_state(algorithm: Algorithm, folder: Path) -> dict[str, Any]:
    """Returns what an Algorithm class of the user's own adds to RLlib's state."""
    if type(algorithm).get_state is Algorithm.get_state:
        return {}
    state = pickle.loads((folder / f"{algorithm.STATE_FILE_NAME}.pkl").read_bytes())
    return {name: value for name, value in state.items() if name not in _RLLIBS_COMPONENTS}


def refuse_added_modules(algorithm: Algorithm, extras: Extras) -> None:
    """Raises CodeError if the checkpoint has modules that a callback or a script's loop added."""
    if added := sorted(extras.layers.keys() - inspection.layers(algorithm).keys()):
        raise CodeError(
            f"The checkpoint has {', '.join(added)}, which the run's config does not build. "
            "Modules that were added in training, and the mapping to them, cannot be brought back."
        )


def _start_counting_from(algorithm: Algorithm, env_steps: int) -> None:
    """Sets the count of env steps. RLlib adds only to a sum that came from a runner."""
    runner = MetricsLogger()
    runner.log_value(_SAMPLED, env_steps, reduce="lifetime_sum")
    if algorithm.config.is_online:
        algorithm.metrics.aggregate([runner.reduce()], key="env_runners")


def warm_start(algorithm: Algorithm, module: str, checkpoint: IO[bytes], source: str) -> None:
    with saving.opened(checkpoint) as (folder, extras):
        if source not in extras.layers:
            raise CodeError(f"The checkpoint for {module} has no module {source}.")
        verify_layers(
            {module: inspection.layers(algorithm)[module]}, {module: extras.layers[source]}
        )
        state = (folder / MODULES / source / "module_state.pkl").read_bytes()
    weights.give(algorithm, module, pickle.loads(state))


def verify_layers(built: dict[str, Any], saved: dict[str, Any]) -> None:
    """Raises CodeError unless each built module has the same layers as in the checkpoint.

    RLlib would silently leave a layer that the checkpoint lacks at its random start.
    """
    for module, layers in built.items():
        if module not in saved:
            raise CodeError(f"The checkpoint has no module {module}.")
        for name in (*layers, *saved[module]):
            now, then = layers.get(name, "absent"), saved[module].get(name, "absent")
            if now != then:
                difference = f"{name} of {module} is {now}, and in the checkpoint {then}"
                raise CodeError(f"The checkpoint does not fit the network: {difference}.")


def _repair_learner(
    extras: Extras,
    sampled: int,
    trained: Collection[str] | None,
    variables: Mapping[str, str],
    learner: Learner,
) -> None:
    """Puts right what `restore_from_path` restored wrongly, or left out."""
    learner.config.policies_to_train = trained
    ray_internals.apply_lr_schedules(learner, sampled)
    ray_internals.target_updates(learner).update(extras.target_updates)
    for module in learner.module.keys():  # noqa: SIM118  (it is not a dict)
        if hasattr(learner, "entropy_coeff_schedulers_per_module"):
            learner.entropy_coeff_schedulers_per_module[module].update(timestep=sampled)
        # A module that an update skips leaves an empty record, which a buffer would take as errors.
        learner.metrics.delete(module, "td_error", key_error=False)
        config = learner.config.get_config_for_module(module)
        for variable, setting in variables.items():
            if hasattr(learner, variable) and module in extras.learned.get(variable, {}):
                started_from, value = extras.learned[variable][module]
                if (
                    getattr(config, setting) == started_from
                ):  # Else a fork has asked for a new start.
                    tensor = getattr(learner, variable)[module]
                    tensor.data = torch.as_tensor(value, dtype=tensor.dtype, device=tensor.device)


def _restore_runners(algorithm: Algorithm, extras: Extras, sampled: int) -> None:
    learner = algorithm.learner_group.get_state(components="learner/rl_module", inference_only=True)
    weights = {name: learner["learner"][name] for name in ("rl_module", "weights_seq_no")}
    connectors = _without_filter_deltas(extras.connectors)
    state = {**weights, **connectors, _SAMPLED: sampled}
    for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
        group.foreach_env_runner(lambda runner: runner.set_state(state))
    for name, connector_state in connectors.items():
        if pipeline := getattr(algorithm, name):
            pipeline.set_state(connector_state)


def _without_filter_deltas(connectors: dict[str, Any]) -> dict[str, Any]:
    """Clears the filters' statistics since their last merge, and returns the states.

    A lone runner never merges, so these hold all that it saw, which remote runners would add again.
    """
    for agent in connectors.get(saving.CONNECTORS[0], {}).get("MeanStdFilter", {}).values():
        for saved in agent["running_stats"]:
            blank = RunningStat(RunningStat.from_state(saved).shape).to_state()
            saved.update({name: value for name, value in blank.items() if "delta" in name})
    return connectors


def _refill_replay_buffer_first(algorithm: Algorithm, sampled: int) -> None:
    """Delays learning by the warm-up again, since the new replay buffer is empty."""
    config = algorithm.config
    if warm_up := getattr(config, "num_steps_sampled_before_learning_starts", 0):
        if config.count_steps_by == "agent_steps":
            key = ("env_runners", "num_agent_steps_sampled_lifetime")
            sampled = int(sum(algorithm.metrics.peek(key, default={}).values()))
        ray_internals.set_warm_up(algorithm, sampled + warm_up)
