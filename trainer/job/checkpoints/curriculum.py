"""Puts an environment back as it stood when a checkpoint was saved, for a job that only plays.

A curriculum lives in the package's callbacks, which change the environment as training goes on.
Those that keep their state are asked to do so again, as in a resume. For the others, the checkpoint
holds what they changed: see `env_changes`.
"""

from collections.abc import Callable
from typing import Any, NoReturn

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from trainer.job.callbacks import env_changes
from trainer.job.checkpoints import saving
from trainer.spec.fields.catalog import EVALUATION
from trainer.spec.model import Spec


class _OnlyInTraining(AttributeError):
    """A callback asked for a part of the Algorithm that only training has."""


class _StandIn:
    def __getattr__(self, name: str) -> NoReturn:
        raise _OnlyInTraining(name)


class _NoRunner(_StandIn):
    def __bool__(self) -> bool:
        return False


class _RunnerGroupStandIn(_StandIn):
    """Stands in for an EnvRunnerGroup. The one runner counts as both local and remote."""

    def __init__(self, runner: EnvRunner) -> None:
        self.local_env_runner = runner

    def foreach_env_runner(self, func: Callable[[EnvRunner], object], **_: object) -> list[object]:
        return [func(self.local_env_runner)] if self.local_env_runner else []


class _AlgorithmStandIn(_StandIn):
    """Stands in for the Algorithm, with its runner, its progress and no learner."""

    def __init__(self, runner: EnvRunner, extras: saving.Extras, *, is_evaluation: bool) -> None:
        self.config = runner.config
        self.callbacks = [make() for make in force_list(runner.config.callbacks_class)]
        self.env_runner = _NoRunner() if is_evaluation else runner
        self.eval_env_runner = runner if is_evaluation else _NoRunner()
        self.env_runner_group = _RunnerGroupStandIn(self.env_runner)
        self.eval_env_runner_group = _RunnerGroupStandIn(self.eval_env_runner)
        self.iteration = self.training_iteration = extras.iteration
        self.metrics = MetricsLogger(root=True)
        self.metrics.set_state({"stats": extras.counters})


def env_config_at(spec: Spec, extras: saving.Extras) -> dict[str, Any]:
    """Returns the `env_config` that the training environment was last built with, if known."""
    return _changes(spec, extras).get("env_config", {})


def restore(runner: EnvRunner, spec: Spec, extras: saving.Extras) -> None:
    """Brings the runner's environment, built with `env_config_at`, to the checkpoint's stage."""
    if not (spec.code.named("callbacks") or spec.has_source) or spec.is_external:
        return
    algorithm = _AlgorithmStandIn(runner, extras, is_evaluation=_has_evaluation_env(spec))
    saved = {
        id(callback): extras.callbacks[name]
        for name, callback in saving.callbacks_with_state(algorithm).items()
        if name in extras.callbacks
    }
    for callback in filter(_is_user_callback, algorithm.callbacks):
        if id(callback) in saved or _has_load_hook(callback):
            _call_hook(
                callback.on_algorithm_init, algorithm=algorithm, metrics_logger=algorithm.metrics
            )
        if id(callback) in saved:
            _call_hook(callback.set_state, saved[id(callback)])
        _call_hook(callback.on_checkpoint_loaded, algorithm=algorithm)
    for hook in force_list(runner.config.callbacks_on_checkpoint_loaded):
        _call_hook(hook, algorithm=algorithm)
    env_changes.set_attributes(runner, _changes(spec, extras).get("attributes", {}))


def _has_evaluation_env(spec: Spec) -> bool:
    """Returns whether the run evaluates in an environment other than the one that it trains in."""
    return spec.is_offline or bool((spec.get(EVALUATION) or {}).get("env_config"))


def _changes(spec: Spec, extras: saving.Extras) -> dict[str, Any]:
    return {} if _has_evaluation_env(spec) else extras.callbacks.get(env_changes.STATE, {})


def _is_user_callback(callback: RLlibCallback) -> bool:
    return not type(callback).__module__.startswith("trainer.")


def _has_load_hook(callback: RLlibCallback) -> bool:
    return type(callback).on_checkpoint_loaded is not RLlibCallback.on_checkpoint_loaded


def _call_hook(hook: Callable[..., object], *args: object, **kwargs: object) -> None:
    try:
        hook(*args, **kwargs)
    except _OnlyInTraining as missing:
        print(f"A callback stopped at {missing}, which a job that only plays does not have.")
