"""Reports the Algorithms in a trial's actor, whose room in the queue Tune's process has won."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.tune.result import RESULT_DUPLICATE
from ray.tune.trainable import FunctionTrainable

from trainer.algorithms import adapter_of_class
from trainer.job.results import Progress
from trainer.outputs.announcing import announce_for_run
from trainer.ray_internals import tuning
from trainer.report.events import AlgorithmBuilt
from trainer.report.shipper import Shipper
from trainer.scripts import context, tracking
from trainer.scripts.following import live
from trainer.scripts.tune import search_space
from trainer.sources.describing import describe
from trainer.spec.building.bundles import Demand


@dataclass
class Turn:
    """What a trial's actor is told each time that Tune gives it a trial."""

    token: str
    process: str
    iteration: int
    """The run's, like `progress`. The Algorithm's own counts come from whatever it restores."""
    progress: Progress
    values: dict[str, Any]
    """What Tune chose for the trial."""
    trainable: type = object
    tracker: "TrialTracker | None" = None
    """That of the first Algorithm to train, which reports to the trial's run."""


_turn: Turn | None = None


def begin_turn(trainable: Any, turn: Turn) -> None:
    global _turn
    _turn = replace(turn, trainable=type(trainable))
    announce_for_run(trainable.logdir, turn.token)


def end_turn(_: Any) -> Progress | None:
    """Saves and sends all that the actor's Algorithms have, and returns the run's progress."""
    global _turn
    turn, _turn = _turn, None
    for tracker in list(live):
        tracker.end(None)
    return turn.tracker.progress if turn and turn.tracker else None


def build(algorithm: Algorithm, config: Any, construct: Callable[[Any], None]) -> None:
    """Constructs the Algorithm with the overrides, in the room that its trial already has."""
    if _turn and (overrides := context.current().spec.get("config")):
        given = tracking.as_object(type(algorithm), config)
        search_space.refuse_collisions_in(given, _turn.values, overrides)
    tracking.build(algorithm, config, construct, TrialTracker)


class TrialTracker(tracking.Tracker):
    """Begins to report as its Algorithm begins to train.

    Tune builds an actor before it says which trial that is for, and may use it for several.
    """

    _is_the_trials = False
    """Otherwise it is a further Algorithm of the trial, with a run of its own."""

    @property
    def progress(self) -> Progress:
        return self._results.progress

    def _setup(self, setup: Callable[[AlgorithmConfig], None], config: AlgorithmConfig) -> None:
        self._play_at_random(config)
        setup(config)

    def _step(self, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if self not in live:
            self._join()
        if self._shipper.stop_requested.is_set():
            if _turn is None:  # This is a task or an actor that the trial has started.
                return super()._step(step)
            if issubclass(_turn.trainable, FunctionTrainable):
                # Tune ends a trial at its next result, which a function may be slow to report.
                tune.report({RESULT_DUPLICATE: True})
        return self._step_on_fast_path(step)

    def _join(self) -> None:
        algorithm, turn = self.algorithm, _turn
        config = tracking.as_object(type(algorithm), algorithm.config)
        self._shipper, self._iteration = Shipper(context.current().url), 0
        self._is_the_trials = turn is not None and turn.tracker is None
        if self._fast_path:
            self._fast_path.begin_another_run()
        if turn is None or turn.tracker:
            self._ask_for_run(config, Demand(), turn.process if turn else tracking.PROCESS)
            self._begin(config, Progress(), nodes=[])
            return
        turn.tracker, self._iteration = self, turn.iteration
        self._shipper.report_as(turn.token)
        live.append(self)
        if not issubclass(turn.trainable, Algorithm):
            self._send(AlgorithmBuilt(built=describe(config, type(algorithm)).model_dump()))
        # A new run that begins with a checkpoint takes that one's counts, as a fork does.
        is_fork = algorithm.iteration and not turn.iteration
        ahead = 0 if is_fork else turn.progress.env_steps - _env_steps_of(algorithm, config)
        self._begin(config, replace(turn.progress, steps_ahead=ahead), _nodes_of_bundles())

    def _next_iteration(self, own: int) -> int:
        """The count of a trial that it was copied from is not this run's."""
        return self._iteration + 1 if self._iteration else own

    def _close(self, error: BaseException | None) -> None:
        """Only Tune knows how the trial ends, so its process says that."""
        if not self._is_the_trials:
            super()._close(error)
            return
        if self._error is None:
            self.save_if_behind()
        self._shipper.close()


def _env_steps_of(algorithm: Algorithm, config: AlgorithmConfig) -> int:
    if not config.enable_env_runner_and_connector_v2:
        return tuning.old_stack_env_steps(algorithm)
    adapter = adapter_of_class(type(algorithm))
    name = adapter.steps_metric if adapter.offline else f"env_runners/{adapter.steps_metric}"
    return int(algorithm.metrics.peek(tuple(name.split("/")), default=0))


def _nodes_of_bundles() -> list[str]:
    group = ray.util.get_current_placement_group()
    nodes = ray.util.placement_group_table(group)["bundles_to_node_id"] if group else {}
    return [nodes[index] for index in sorted(nodes)]
