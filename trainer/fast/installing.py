"""Gives a built Algorithm each part of the fast path that would not change its behaviour."""

import time
import weakref
from collections.abc import Callable
from functools import partial

import ray
from ray.actor import ActorHandle
from ray.rllib.algorithms import Algorithm
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from trainer import ray_internals
from trainer.fast import sampling
from trainer.fast.learning import batches, losses, metrics, optimizer, updates
from trainer.fast.parts import reason_of
from trainer.fast.replay import loop

Reasons = dict[str, str | None]
"""For each part that has work in the Algorithm, why it is not used, or None if it is."""

REINSTALL_EVERY_S = 5.0

_LEARNER_PARTS = {
    "batches": batches,
    "losses": losses,
    "updates": updates,
    "optimizer": optimizer,
    "metrics": metrics,
}


class Installed:
    def __init__(self, algorithm: Algorithm) -> None:
        self._reference = weakref.ref(algorithm)  # A script's run ends when it lets go of it.
        self._reinstalled_at = time.monotonic()
        self._calls: dict[ActorHandle, ray.ObjectRef] = {}
        algorithm.restore_env_runners = partial(_restore, algorithm.restore_env_runners)
        self._install()

    @property
    def _algorithm(self) -> Algorithm:
        algorithm = self._reference()
        assert algorithm is not None
        return algorithm

    def _install(self) -> None:
        algorithm = self._algorithm
        self._learners = algorithm.learner_group
        self._evaluating = algorithm.eval_env_runner_group
        self._reasons: Reasons = {}
        for group in filter(None, (algorithm.eval_env_runner_group, algorithm.env_runner_group)):
            # What is reported is the last group's, which samples for training if any does.
            self._reasons["sampling"] = _into_runners(group)
        if loop.applies_to(algorithm):
            self._reasons["replay_buffer"] = reason_of(loop.install, algorithm)
        if self._learners is not None:
            for answer in self._learners.foreach_learner(into_learner):
                self._reasons |= answer.get()

    def follow(self) -> Reasons:
        """Catches up with what the run's code has changed, and returns what is used now."""
        if self._algorithm.learner_group is not self._learners:
            self._install()  # `reset_config` may set an Algorithm up again, for Tune's next trial.
        if not self._evaluating and (group := self._algorithm.eval_env_runner_group):
            self._evaluating = group  # Evaluation has been switched on in the middle of the run.
            _into_runners(group)
        reasons = dict(self._reasons)
        if training_step := loop.loop_of(self._algorithm):
            reasons["replay_buffer"] = training_step.reason
        if "batches" in reasons and reasons["batches"] is None:
            for answer in self._learners.foreach_learner(partial(reason_of, batches.check)):
                reasons["batches"] = answer.get() if answer.ok else None
        if time.monotonic() - self._reinstalled_at >= REINSTALL_EVERY_S:
            self._reinstall_in_remote_runners()
        return reasons

    def _reinstall_in_remote_runners(self) -> None:
        """Ray may restart a runner between two of RLlib's calls, and RLlib never learns of that.

        Nothing waits for these calls, and a runner that is still busy gets no second one.
        """
        algorithm, earlier, self._calls = self._algorithm, self._calls, {}
        for group in filter(None, (algorithm.eval_env_runner_group, algorithm.env_runner_group)):
            for runner in ray_internals.remote_runners(group):
                is_busy = runner in earlier and not ray.wait([earlier[runner]], timeout=0)[0]
                call = earlier[runner] if is_busy else runner.__ray_call__.remote(_into_runner)
                self._calls[runner] = call
        self._reinstalled_at = time.monotonic()


def into_learner(learner: Learner) -> Reasons:
    return {
        name: reason_of(part.install, learner)
        for name, part in _LEARNER_PARTS.items()
        if part.applies_to(learner)
    }


def _into_runners(group: EnvRunnerGroup, indices: list[int] | None = None) -> str | None:
    reasons = group.foreach_env_runner(
        _into_runner, local_env_runner=not group.num_remote_workers(), remote_worker_ids=indices
    )
    return next(filter(None, reasons), None)


def _into_runner(runner: EnvRunner) -> str | None:
    return reason_of(sampling.install, runner)


def _restore(by_rllib: Callable[..., list[int]], env_runner_group: EnvRunnerGroup) -> list[int]:
    """Restores runners as RLlib does. One that has restarted needs the fast path again."""
    if restored := by_rllib(env_runner_group):
        _into_runners(env_runner_group, restored)
    return restored
