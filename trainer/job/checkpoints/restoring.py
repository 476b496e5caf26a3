"""Puts a checkpoint into a newly built Algorithm, whose config may differ from the saved one.

`Algorithm.restore_from_path` will not do. It fails for offline algorithms, does not wait for the
runners, and brings back the saved learning rate and `policies_to_train`.
"""

import pickle
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from trainer import ray_internals
from trainer.job import inspection, weights
from trainer.job.checkpoints import saving
from trainer.job.checkpoints.saving import Extras
from trainer.report.foreign import MODULES
from trainer.user_code import CodeError

_SAMPLED = "num_env_steps_sampled_lifetime"


def restore(algorithm: Any, folder: Path, extras: Extras, new: Collection[str] = ()) -> None:
    """The modules in `new` need not be in the checkpoint."""
    built = inspection.layers(algorithm)
    kept = {m: each for m, each in built.items() if each and (m in extras.layers or m not in new)}
    verify_layers(kept, extras.layers)
    counters = {"stats": extras.counters}
    algorithm.set_state({"metrics_logger": counters, "training_iteration": extras.iteration})
    ray_internals.set_time_total(algorithm, extras.time_total)
    key = ("env_runners", _SAMPLED) if algorithm.config.is_online else _SAMPLED
    if not extras.counters:
        _count_on_from(algorithm, extras.progress["env_steps"])
    sampled = int(algorithm.metrics.peek(key, default=0))

    learners = algorithm.learner_group
    learners.restore_from_path(folder / "learner_group")
    trained = algorithm.config.policies_to_train
    mend = partial(_mend_learner, extras, sampled, trained, saving.learner_state(algorithm))
    inspection.answers(learners.foreach_learner(mend))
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


def _count_on_from(algorithm: Any, env_steps: int) -> None:
    """RLlib adds its runners' counts only to a sum that came from a runner."""
    runner = MetricsLogger()
    runner.log_value(_SAMPLED, env_steps, reduce="lifetime_sum")
    if algorithm.config.is_online:
        algorithm.metrics.aggregate([runner.reduce()], key="env_runners")


def borrow(algorithm: Any, module: str, checkpoint: bytes, source: str) -> None:
    with saving.opened(checkpoint) as (folder, extras):
        if source not in extras.layers:
            raise CodeError(f"The checkpoint for {module} has no module {source}.")
        verify_layers(
            {module: inspection.layers(algorithm)[module]}, {module: extras.layers[source]}
        )
        state = (folder / MODULES / source / "module_state.pkl").read_bytes()
    weights.give(algorithm, module, pickle.loads(state))


def verify_layers(built: dict[str, Any], saved: dict[str, Any]) -> None:
    """RLlib would leave a layer that the checkpoint lacks at its random start, with no word."""
    for module, layers in built.items():
        if module not in saved:
            raise CodeError(f"The checkpoint has no module {module}.")
        for name in (*layers, *saved[module]):
            now, then = (each.get(name, "absent") for each in (layers, saved[module]))
            if now != then:
                unlike = f"{name} of {module} is {now}, and in the checkpoint {then}"
                raise CodeError(f"The checkpoint does not fit the network: {unlike}.")


def _mend_learner(
    extras: Extras, sampled: int, trained: Any, variables: Mapping[str, str], learner: Any
) -> None:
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
                began_at, value = extras.learned[variable][module]
                if getattr(config, setting) == began_at:  # Else a fork has asked for a new start.
                    live = getattr(learner, variable)[module]
                    live.data = torch.as_tensor(value, dtype=live.dtype, device=live.device)


def _restore_runners(algorithm: Any, extras: Extras, sampled: int) -> None:
    learner = algorithm.learner_group.get_state(components="learner/rl_module", inference_only=True)
    weights = {name: learner["learner"][name] for name in ("rl_module", "weights_seq_no")}
    connectors = _with_nothing_pending(extras.connectors)
    state = {**weights, **connectors, _SAMPLED: sampled}
    for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
        group.foreach_env_runner(lambda runner: runner.set_state(state))
    for name, each in connectors.items():
        if pipeline := getattr(algorithm, name):
            pipeline.set_state(each)


def _with_nothing_pending(connectors: dict[str, Any]) -> dict[str, Any]:
    """A lone runner's filter takes all that it saw for news, which others would add again."""
    for agent in connectors.get(saving.CONNECTORS[0], {}).get("MeanStdFilter", {}).values():
        for saved in agent["running_stats"]:
            blank = RunningStat(RunningStat.from_state(saved).shape).to_state()
            saved.update({name: value for name, value in blank.items() if "delta" in name})
    return connectors


def _refill_replay_buffer_first(algorithm: Any, sampled: int) -> None:
    """RLlib would learn from the first few steps in the new buffer, unless one is restored."""
    config = algorithm.config
    if warm_up := getattr(config, "num_steps_sampled_before_learning_starts", 0):
        if config.count_steps_by == "agent_steps":
            key = ("env_runners", "num_agent_steps_sampled_lifetime")
            sampled = int(sum(algorithm.metrics.peek(key, default={}).values()))
        ray_internals.set_warm_up(algorithm, sampled + warm_up)
