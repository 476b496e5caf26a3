"""Puts an environment back as it stood when a checkpoint was saved, for a job that only plays.

A curriculum lives in the package's callbacks, which change the environment as training goes on.
Those that keep their state are asked to do so again, as in a resume. For the others, the checkpoint
holds what they changed: see `env_changes`.
"""

from collections.abc import Callable
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from trainer.job.callbacks import env_changes
from trainer.job.checkpoints import saving
from trainer.spec.model import Spec
from trainer.spec.validation.sections import EVALUATION


class _NotInPlay(AttributeError):
    """A callback asked for a part of the Algorithm that only training has."""


class _StandIn:
    def __getattr__(self, name: str) -> Any:
        raise _NotInPlay(name)


class _NoRunner(_StandIn):
    def __bool__(self) -> bool:
        return False


class _Runners(_StandIn):
    """Stands in for an EnvRunnerGroup. The one runner counts as both local and remote."""

    def __init__(self, runner: Any) -> None:
        self.local_env_runner = runner

    def foreach_env_runner(self, func: Callable[[Any], Any], **_: Any) -> list[Any]:
        return [func(self.local_env_runner)] if self.local_env_runner else []


class _Algorithm(_StandIn):
    """Stands in for the Algorithm, with its runner, its progress and no learner."""

    def __init__(self, runner: Any, extras: saving.Extras, *, is_evaluation: bool) -> None:
        self.config = runner.config
        self.callbacks = [make() for make in force_list(runner.config.callbacks_class)]
        self.env_runner = _NoRunner() if is_evaluation else runner
        self.eval_env_runner = runner if is_evaluation else _NoRunner()
        self.env_runner_group = _Runners(self.env_runner)
        self.eval_env_runner_group = _Runners(self.eval_env_runner)
        self.iteration = self.training_iteration = extras.iteration
        self.metrics = MetricsLogger(root=True)
        self.metrics.set_state({"stats": extras.counters})


def env_config_at(spec: Spec, extras: saving.Extras) -> dict[str, Any]:
    """Returns the `env_config` that the training environment was last built with, if known."""
    return _changes(spec, extras).get("env_config", {})


def restore(runner: Any, spec: Spec, extras: saving.Extras) -> None:
    """Brings the runner's environment, built with `env_config_at`, to the checkpoint's stage."""
    if not spec.code.named("callbacks") or spec.is_external:
        return
    algorithm = _Algorithm(runner, extras, is_evaluation=_has_evaluation_env(spec))
    saved = {
        id(callback): extras.callbacks[name]
        for name, callback in saving.callbacks_with_state(algorithm).items()
        if name in extras.callbacks
    }
    for callback in filter(_is_the_users, algorithm.callbacks):
        if id(callback) in saved or _has_load_hook(callback):
            _call(callback.on_algorithm_init, algorithm=algorithm, metrics_logger=algorithm.metrics)
        if id(callback) in saved:
            _call(callback.set_state, saved[id(callback)])
        _call(callback.on_checkpoint_loaded, algorithm=algorithm)
    for hook in force_list(runner.config.callbacks_on_checkpoint_loaded):
        _call(hook, algorithm=algorithm)
    env_changes.set_attributes(runner, _changes(spec, extras).get("attributes", {}))


def _has_evaluation_env(spec: Spec) -> bool:
    """Returns whether the run evaluates in an environment other than the one that it trains in."""
    return spec.is_offline or bool((spec.get(EVALUATION) or {}).get("env_config"))


def _changes(spec: Spec, extras: saving.Extras) -> dict[str, Any]:
    return {} if _has_evaluation_env(spec) else extras.callbacks.get(env_changes.STATE, {})


def _is_the_users(callback: Any) -> bool:
    return not type(callback).__module__.startswith("trainer.")


def _has_load_hook(callback: Any) -> bool:
    return type(callback).on_checkpoint_loaded is not RLlibCallback.on_checkpoint_loaded


def _call(hook: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    try:
        hook(*arguments, **options)
    except _NotInPlay as missing:
        print(f"A callback stopped at {missing}, which a job that only plays does not have.")
