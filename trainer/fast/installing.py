"""Gives a built Algorithm each part of the fast path that would not change its behaviour."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from trainer.fast import sampling
from trainer.fast.learning import batches, losses, metrics, optimizer, updates
from trainer.fast.parts import StepAside
from trainer.fast.replay import loop
from trainer.fast.replay.stand_in import StandIn

Reasons = dict[str, str | None]
"""For each part that has work in the Algorithm, why it is not used, or None if it is."""

_LEARNER_PARTS = {
    "batches": batches,
    "losses": losses,
    "updates": updates,
    "optimizer": optimizer,
    "metrics": metrics,
}


class Installed:
    def __init__(self, algorithm: Algorithm) -> None:
        self._reasons: Reasons = {}
        self._buffer: StandIn | None = None
        for group in filter(None, (algorithm.eval_env_runner_group, algorithm.env_runner_group)):
            # What is reported is the last group's, which samples for training if any does.
            self._reasons["sampling"] = _into_runners(group)
        algorithm.restore_env_runners = partial(_restore, algorithm.restore_env_runners)
        if loop.applies_to(algorithm):
            self._reasons["replay_buffer"] = _reason_against(loop.install, algorithm)
            if self._reasons["replay_buffer"] is None:
                self._buffer = algorithm.local_replay_buffer
        if algorithm.learner_group is not None:
            for answer in algorithm.learner_group.foreach_learner(into_learner):
                self._reasons |= answer.get()

    def reasons(self) -> Reasons:
        if self._buffer is not None and (name := self._buffer.given_back_for):
            return self._reasons | {"replay_buffer": f"The run's code uses the buffer's {name}."}
        return dict(self._reasons)


def into_learner(learner: Learner) -> Reasons:
    return {
        name: _reason_against(part.install, learner)
        for name, part in _LEARNER_PARTS.items()
        if part.applies_to(learner)
    }


def _into_runners(group: EnvRunnerGroup, indices: list[int] | None = None) -> str | None:
    reasons = group.foreach_env_runner(
        _into_runner, local_env_runner=not group.num_remote_workers(), remote_worker_ids=indices
    )
    return next(filter(None, reasons), None)


def _into_runner(runner: EnvRunner) -> str | None:
    return _reason_against(sampling.install, runner)


def _restore(by_rllib: Callable[..., list[int]], env_runner_group: EnvRunnerGroup) -> list[int]:
    """A runner that has restarted is a new object."""
    if restored := by_rllib(env_runner_group):
        _into_runners(env_runner_group, restored)
    return restored


def _reason_against(install: Callable[[Any], None], subject: Any) -> str | None:
    try:
        install(subject)
    except StepAside as reason:
        return str(reason)
    return None
