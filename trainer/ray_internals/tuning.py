"""Tune's controller, with a gate before each request for an actor. It has no public hook there."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from ray.actor import ActorHandle
from ray.tune import tune
from ray.tune.execution import class_cache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.schedulers import PopulationBasedTraining, PopulationBasedTrainingReplay


class Gate(Protocol):
    def begin(self, controller: "GatedController", trials: float) -> None: ...

    def poll(self) -> None:
        """Is called before each of the controller's steps."""

    def wants_actor(self, trial: Trial) -> None:
        """The trial gets none until `GatedController.give_actor` is called."""

    def started(self, trial: Trial, actor: ActorHandle) -> None:
        """Is called before Tune restores the trial or trains it."""

    def has_result(self, trial: Trial, result: dict[str, Any]) -> None:
        """Is called before Tune looks at the result."""

    def failed(self, trial: Trial, error: BaseException) -> None: ...

    def loses_actor(self, trial: Trial) -> None:
        """Is called before Tune stops the trial's actor, or keeps it for another trial."""

    def is_cut_short(self, trial: Trial) -> None: ...

    def wait_for_actors(self) -> None:
        """Is called at the end, before Tune kills the actors that are slow to stop."""


gate: ContextVar[Gate] = ContextVar("gate")
"""The gate of the experiment that this thread is about to run."""


class GatedController(TuneController):
    def __init__(self, **arguments: Any) -> None:
        self._gate = gate.get()
        self._admitted: set[Trial] = set()
        super().__init__(**arguments)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        del state["_gate"], state["_admitted"]
        return state

    def give_actor(self, trial: Trial) -> None:
        self._admitted.add(trial)
        super()._schedule_trial_actor(trial)

    def refuse(self, trial: Trial, error: Exception) -> None:
        """Fails a trial that waits for an actor. Tune does not try such a trial again."""
        self._process_trial_failure(trial, error)

    @property
    def has_idle_actors(self) -> bool:
        """Whether Tune keeps actors, and with them their resources, to use them again."""
        return bool(self._actor_cache.num_cached_objects)

    def stop_idle_actors(self) -> None:
        self._cleanup_cached_actors(force_all=True)

    def end_round_if_all_wait(self) -> None:
        """Lets synchronous PBT go on, which would wait for ever for a trial that was stopped."""
        scheduler = self.scheduler_alg
        if not (isinstance(scheduler, PopulationBasedTraining) and scheduler._synch):
            return
        waiting = [
            trial.status == Trial.PAUSED for trial in self._trials if not trial.is_finished()
        ]
        if waiting and all(waiting) and scheduler.choose_trial_to_run(self) is None:
            scheduler._next_perturbation_sync += scheduler._perturbation_interval

    def setup_experiments(self, experiments: list[Any], total_num_samples: float) -> None:
        super().setup_experiments(experiments, total_num_samples)
        self._gate.begin(self, max(total_num_samples or 0, len(self._trials)))

    def on_step_begin(self) -> None:
        super().on_step_begin()
        self._gate.poll()

    def cleanup(self) -> None:
        for trial in self._trials:
            if not trial.is_finished():
                self._gate.is_cut_short(trial)
        for trial in list(self._trial_to_actor):
            self._schedule_trial_stop(trial)
        self._gate.wait_for_actors()
        super().cleanup()

    def _schedule_trial_actor(self, trial: Trial) -> None:
        trial.init_local_path()  # Tune's reporters fail on a trial that has ended without one.
        self._gate.wants_actor(trial)

    def _maybe_reuse_cached_actor(self, trial: Trial) -> bool:
        return trial in self._admitted and super()._maybe_reuse_cached_actor(trial)

    def _schedule_trial_restore(self, trial: Trial) -> bool:
        self._gate.started(trial, trial.temporary_state.ray_actor)
        return super()._schedule_trial_restore(trial)

    def _process_trial_result(self, trial: Trial, result: dict[str, Any]) -> str | None:
        self._gate.has_result(trial, result)
        return super()._process_trial_result(trial, result)

    def _trial_task_failure(self, trial: Trial, exception: Exception) -> None:
        self._gate.failed(trial, exception)  # With fail_fast="raise", Tune only raises it.
        super()._trial_task_failure(trial, exception)

    def _schedule_trial_stop(self, trial: Trial, exception: Exception | None = None) -> None:
        if exception:
            self._gate.failed(trial, exception)
        if trial in self._admitted:
            self._admitted.remove(trial)
            self._gate.loses_actor(trial)
        super()._schedule_trial_stop(trial, exception)


def gate_experiments(actor_variables: Mapping[str, str]) -> None:
    """Makes `tune.run` use the gated controller, and give trials these environment variables."""
    tune.TuneController = GatedController
    class_cache.DEFAULT_ENV_VARS.update(actor_variables)


def mode_of(scheduler: Any) -> str | None:
    return getattr(scheduler, "_mode", None)


def mutations_of(scheduler: Any) -> dict[str, Any]:
    """Returns what population-based training perturbs, nested as a trial's config is."""
    return getattr(scheduler, "_hyperparam_mutations", {})


def changes_trials(scheduler: Any) -> bool:
    return isinstance(scheduler, PopulationBasedTraining | PopulationBasedTrainingReplay)


def old_stack_env_steps(algorithm: Any) -> int:
    return algorithm._counters["num_env_steps_sampled"]
