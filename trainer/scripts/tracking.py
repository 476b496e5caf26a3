"""Makes a run of each Algorithm that this process builds, and reports it as it trains."""

import gc
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import torch
from ray.rllib.algorithms import Algorithm, AlgorithmConfig

from trainer import ray_internals
from trainer.algorithms import adapter_of_class
from trainer.diagnostics import random_baseline
from trainer.diagnostics.measuring import DiagnosticsOfRun
from trainer.diagnostics.usage.meter import UsageMeter
from trainer.fast.reporting import FastPathOfRun
from trainer.job import inspection
from trainer.job.changing.settings import LiveSettings
from trainer.job.driver import failures
from trainer.job.results import Progress, Results
from trainer.outputs.announcing import announce_for_run
from trainer.report.calls import AlgorithmRequest
from trainer.report.events import Ended, Event
from trainer.report.files import Outgoing
from trainer.report.link import Refused
from trainer.report.shipper import Shipper
from trainer.scripts import context
from trainer.scripts.checkpoints import ScriptCheckpoints
from trainer.scripts.following import Follower, live
from trainer.sources.describing import describe
from trainer.sources.overrides import keep_after_restore, with_overrides
from trainer.spec.blocks.diagnosis import MEASURE, RANDOM_BASELINE
from trainer.spec.building.bundles import Demand, demand_of_config
from trainer.spec.model import Spec
from trainer.spec.problems import SpecError
from trainer.user_code import CodeError

PROCESS = uuid.uuid4().hex


def build(
    algorithm: Algorithm,
    config: Any,
    construct: Callable[[Any], None],
    tracker_class: type["Tracker"] | None = None,
) -> None:
    """Constructs the Algorithm with the overrides, once rlweb has room for it."""
    config = overridden(type(algorithm), config)
    free_room()
    tracker = (tracker_class or Tracker)(algorithm)
    try:
        construct(config)
    except BaseException as error:
        tracker.end(error)
        raise


def overridden(algorithm_class: type[Algorithm], config: Any) -> Any:
    """Returns the config with the script's overrides, or as it is if there are none."""
    overrides = context.current().spec.get("config")
    if not overrides:
        return config
    try:
        return with_overrides(as_object(algorithm_class, config), algorithm_class, overrides)
    except SpecError as error:
        raise CodeError(f"rlweb refuses an override. {error}") from None


def free_room() -> None:
    """Ends the runs of the Algorithms that the script has let go of."""
    save_all()
    if live:
        gc.collect()


def save_all() -> None:
    for tracker in list(live):
        if isinstance(tracker, Tracker):
            tracker.save_if_behind()


def as_object(algorithm_class: type[Algorithm], config: Any) -> AlgorithmConfig:
    """Returns the config as an object. Tune and `from_checkpoint` give an Algorithm a dict."""
    if isinstance(config, AlgorithmConfig):
        return config
    usual = algorithm_class.get_default_config()
    return usual.from_state(config) if "class" in config else usual.update_from_dict(config)


class Tracker(Follower):
    """Follows an Algorithm of a script that rlweb launched, which it may queue, save and stop."""

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__(algorithm)
        self._unsaved: Algorithm | None = None
        """Holds the Algorithm from an iteration until its checkpoint, which is then never lost."""
        self._shipper = Shipper(context.current().url)
        self._fast_path: FastPathOfRun | None = None
        is_measured = Spec(context.current().spec).effective(MEASURE)
        self._diagnostics = DiagnosticsOfRun(is_wanted=is_measured)
        self._wrap("setup", self._setup)
        if context.current().spec.get("config"):
            for name in ("restore_from_path", "set_state", "__setstate__"):
                self._wrap(name, self._restore)

    def _send(self, event: Event) -> None:
        self._shipper.send(event)

    def _send_with_files(self, items: Iterable[Outgoing]) -> None:
        self._shipper.send_with_files(items)

    def _is_media_full(self) -> bool:
        return self._shipper.is_media_full

    def _setup(self, setup: Callable[[AlgorithmConfig], None], config: AlgorithmConfig) -> None:
        demand = demand_of_config(config, type(self.algorithm))
        self._ask_for_run(config, demand, PROCESS)
        # Ray starts a job with one thread. In an actor, it would give one for each CPU.
        cpus = int(demand.bundles[0].resources.get("CPU", 1))
        torch.set_num_threads(max(cpus, torch.get_num_threads()))
        self._play_at_random(config)
        setup(config)
        self._begin(self.algorithm.config, Progress(), nodes=[])

    def _play_at_random(self, config: AlgorithmConfig) -> None:
        if Spec(context.current().spec).effective(RANDOM_BASELINE):
            config = as_object(type(self.algorithm), config)
            self._diagnostics.random_play = random_baseline.play_in(config)

    def _ask_for_run(self, config: AlgorithmConfig, demand: Demand, process: str) -> None:
        """Makes the Algorithm's run, and waits until that has left the queue."""
        request = AlgorithmRequest(
            token=self._shipper.token,
            built=describe(config, type(self.algorithm)).model_dump(),
            demand=demand.to_data(),
            process=process,
        )
        try:
            self._shipper.ask_for_run(context.current().token, request)
        except Refused as refusal:
            raise CodeError(f"rlweb refuses this Algorithm. {refusal.reason}") from None
        live.append(self)
        self._wait_for_room()

    def _begin(self, config: AlgorithmConfig, earlier: Progress, nodes: list[str]) -> None:
        adapter, spec = adapter_of_class(type(self.algorithm)), Spec(context.current().spec)
        self._checkpoints = ScriptCheckpoints(self._shipper, spec.checkpoints)
        self._usage = UsageMeter()
        self._results = Results(
            config.metrics_num_episodes_for_smoothing, config.evaluation_interval, adapter, earlier
        )
        self._live_settings = LiveSettings(self._results)
        if not ray_internals.trial_folder(self.algorithm):  # A trial announces its own.
            announce_for_run(self.algorithm.logdir, self._shipper.token, "logdir/")
        self._shipper.send(inspection.started(self.algorithm, adapter.name, nodes))

    def _wait_for_room(self) -> None:
        shipper, has_said = self._shipper, False
        began = time.monotonic()
        while "wait" in shipper.commands and not shipper.stop_requested.wait(0.05):
            if not has_said and time.monotonic() - began > 5:
                print("rlweb: this Algorithm waits in the queue. Its run's page says for what.")
                has_said = True
        if shipper.stop_requested.is_set():
            raise KeyboardInterrupt

    def _restore(self, restore: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        restore(*args, **kwargs)
        try:
            keep_after_restore(self.algorithm, context.current().spec["config"])
        except SpecError as error:
            raise CodeError(f"rlweb refuses an override. {error}") from None

    def _step(self, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if self._shipper.stop_requested.is_set():
            self.end(KeyboardInterrupt())
            raise KeyboardInterrupt  # As Ctrl-C would, for a script that handles that.
        for other in list(live):
            if isinstance(other, Tracker) and other is not self:
                other.stop_if_asked()
        return self._step_on_fast_path(step)

    def _step_on_fast_path(self, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The parts come with the first step, and so see what the script has changed until then."""
        if self._fast_path is None:
            is_wanted = Spec(context.current().spec).fast_path
            self._fast_path = FastPathOfRun(self.algorithm, is_wanted=is_wanted)
        self._take_changes()
        self._diagnostics.begin_iteration(self.algorithm)
        with self._usage.iteration(self.algorithm):
            return super()._step(step)

    def _take_changes(self) -> None:
        for change in self._shipper.take_changes():
            iteration = self._next_iteration(self.algorithm.iteration + 1)
            answer = self._live_settings.change(self.algorithm, change, iteration)
            self._send(answer)
            print(f"rlweb: {change.describe(answer)}")

    def stop_if_asked(self) -> None:
        """Stops an idle Algorithm whose run was stopped. The script may never train it again."""
        if self._shipper.stop_requested.is_set() and not self._is_stepping:
            self.algorithm.stop()

    def _report(self, result: dict[str, Any]) -> None:
        for event in self._fast_path.news() if self._fast_path else ():
            self._send(event)
        for usage in self._usage.news():
            self._send(usage)
        super()._report(result | self._diagnostics.metrics(self.algorithm))
        self._unsaved = self.algorithm
        if self._checkpoints.is_due(self._iteration):
            self.save_if_behind()

    def _saved(self, path: str) -> None:
        """A checkpoint that the script saves is also one of its run's."""
        if self._checkpoints.has_room:
            self.save_if_behind()

    def save_if_behind(self) -> None:
        algorithm, self._unsaved = self._unsaved, None
        if algorithm is not None:
            self._media.flush()
            self._checkpoints.save(algorithm, self._results.progress, self._iteration)

    def _close(self, error: BaseException | None) -> None:
        """Saves a last checkpoint, and waits until rlweb has stored all of the run."""
        if self._error is None:  # After an error in an iteration, the weights may be half updated.
            self.save_if_behind()
        self._shipper.send(self._ending(error))
        self._shipper.close()

    def _ending(self, error: BaseException | None) -> Ended:
        if isinstance(error, KeyboardInterrupt) or self._shipper.stop_requested.is_set():
            return Ended(state="stopped")
        if isinstance(error, Exception):
            return failures.explain(error).model_copy(update={"may_retry": False})
        return self._finished()
