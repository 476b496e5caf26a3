"""Makes a run of each Algorithm that this process builds, and reports it as it trains."""

import atexit
import gc
import logging
import sys
import time
import uuid
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig

from trainer.algorithms import ALGORITHMS
from trainer.job import inspection
from trainer.job.driver import failures
from trainer.job.results import EPISODES_KEY, Results, finished_in, in_events, record_of
from trainer.report.events import AlgorithmRequest, Ended, Episodes
from trainer.report.link import Refused
from trainer.report.shipper import Shipper
from trainer.scripts import context
from trainer.scripts.checkpoints import ScriptCheckpoints
from trainer.sources.describing import describe
from trainer.sources.overrides import with_overrides
from trainer.spec.building.bundles import demand_of_config
from trainer.spec.model import Spec
from trainer.spec.problems import SpecError
from trainer.user_code import CodeError

_log = logging.getLogger(__name__)
_PROCESS = uuid.uuid4().hex
_live: list["Tracker"] = []


def build(algorithm: Algorithm, config: Any, construct: Callable[[Any], None]) -> None:
    """Constructs the Algorithm with the overrides, once rlweb has room for it."""
    if overrides := context.current().spec.get("config"):
        try:
            config = with_overrides(_as_object(algorithm, config), type(algorithm), overrides)
        except SpecError as error:
            raise CodeError(f"rlweb refuses an override. {error}") from None
    save_all()
    if _live:
        gc.collect()  # An Algorithm that the script has let go of gives its room to this one.
    tracker = Tracker(algorithm)
    try:
        construct(config)
    except BaseException as error:
        tracker.end(error)
        raise


def save_all() -> None:
    for tracker in list(_live):
        tracker.save_if_behind()


@atexit.register
def _end_all() -> None:
    for tracker in list(_live):
        tracker.end(getattr(sys, "last_value", None))


def _as_object(algorithm: Algorithm, config: Any) -> AlgorithmConfig:
    """Returns the config as an object. Tune and `from_checkpoint` give an Algorithm a dict."""
    if isinstance(config, AlgorithmConfig):
        return config
    usual = algorithm.get_default_config()
    return usual.from_state(config) if "class" in config else usual.update_from_dict(config)


class Tracker:
    """Wraps the methods of one Algorithm object. Its class, and its config, stay as they are."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm = weakref.ref(algorithm)
        self._unsaved: Algorithm | None = None
        """Holds the Algorithm from an iteration until its checkpoint, which is then never lost."""
        self._shipper = Shipper(context.current().url)
        self._iteration = 0
        self._is_stepping = False
        self._error: BaseException | None = None
        wrappers: dict[str, Callable[..., Any]] = {
            "setup": self._setup,
            "step": self._step,
            "evaluate": self._evaluate,
            "log_result": self._log_result,
            "save_to_path": self._save_to_path,
            "cleanup": self._cleanup,
        }
        for name, wrapper in wrappers.items():
            setattr(algorithm, name, partial(wrapper, getattr(algorithm, name)))
        weakref.finalize(algorithm, self.end, None).atexit = False

    @property
    def algorithm(self) -> Algorithm:
        algorithm = self._algorithm()
        assert algorithm is not None
        return algorithm

    def _setup(self, setup: Callable[[AlgorithmConfig], None], config: AlgorithmConfig) -> None:
        algorithm, script = self.algorithm, context.current()
        built = describe(config, type(algorithm))
        request = AlgorithmRequest(
            token=self._shipper.token,
            built=built.model_dump(),
            demand=demand_of_config(config, type(algorithm)).to_data(),
            process=_PROCESS,
        )
        try:
            self._shipper.ask_for_run(script.token, request)
        except Refused as refusal:
            raise CodeError(f"rlweb refuses this Algorithm. {refusal.reason}") from None
        _live.append(self)
        self._checkpoints = ScriptCheckpoints(self._shipper, Spec(script.spec).checkpoints)
        self._wait_for_room()
        setup(config)
        config = algorithm.config
        self._results = Results(
            config.metrics_num_episodes_for_smoothing,
            config.evaluation_interval,
            ALGORITHMS[built.algorithm],
        )
        self._shipper.send(inspection.started(algorithm, built.algorithm, nodes=[]))

    def _wait_for_room(self) -> None:
        shipper, has_said = self._shipper, False
        began = time.monotonic()
        while "wait" in shipper.commands and not shipper.stop_requested.wait(0.05):
            if not has_said and time.monotonic() - began > 5:
                print("rlweb: this Algorithm waits in the queue. Its run's page says for what.")
                has_said = True
        if shipper.stop_requested.is_set():
            raise KeyboardInterrupt

    def _step(self, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if self._shipper.stop_requested.is_set():
            self.end(KeyboardInterrupt())
            raise KeyboardInterrupt  # As Ctrl-C would, for a script that handles that.
        self._is_stepping, self._error = True, None
        try:
            return step()
        except BaseException as error:
            self._error = error
            raise
        finally:
            self._is_stepping = False

    def _evaluate(
        self, evaluate: Callable[..., dict[str, Any]], *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        """Reports the episodes of an evaluation that the script asks for between iterations."""
        result = evaluate(*args, **kwargs)
        if not self._is_stepping and self in _live:
            steps = self._results.env_steps
            records = (record_of(one, steps, evaluation=True) for one in finished_in(result))
            for group in in_events(records):
                self._shipper.send(Episodes(iteration=self._iteration, episodes=group))
            _take_episodes(result)
        return result

    def _log_result(self, log_result: Callable[[Any], None], result: dict[str, Any]) -> None:
        """The script's callbacks see the result without rlweb's records, and may add to it."""
        played, evaluated = _take_episodes(result), _take_episodes(result.get("evaluation", {}))
        log_result(result)
        if self not in _live:
            return
        try:
            reported = _with_episodes(result, played)
            reported["evaluation"] = _with_episodes(result.get("evaluation", {}), evaluated)
            self._report(reported)
        except Exception:  # Whatever it is, the script goes on.
            _log.exception("This iteration could not be reported to rlweb.")

    def _report(self, result: dict[str, Any]) -> None:
        # A script may restore an earlier checkpoint and train on. A run's count never goes back.
        self._iteration = max(self._iteration + 1, result["training_iteration"])
        for event in self._results.events(result):
            self._shipper.send(event.model_copy(update={"iteration": self._iteration}))
        self._unsaved = self.algorithm
        if self._checkpoints.is_due(self._iteration):
            self.save_if_behind()

    def _save_to_path(self, save_to_path: Callable[..., str], *args: Any, **kwargs: Any) -> str:
        """A checkpoint that the script saves is also one of its run's."""
        path = save_to_path(*args, **kwargs)
        if self._checkpoints.has_room:
            self.save_if_behind()
        return path

    def save_if_behind(self) -> None:
        algorithm, self._unsaved = self._unsaved, None
        if algorithm is not None:
            self._checkpoints.save(algorithm, self._results.progress)

    def _cleanup(self, cleanup: Callable[[], None]) -> None:
        self.end(self._error or sys.exc_info()[1])
        cleanup()

    def end(self, error: BaseException | None) -> None:
        """Saves a last checkpoint, and waits until rlweb has stored all of the run."""
        if self not in _live:
            return
        _live.remove(self)
        if self._error is None:  # After an error in an iteration, the weights may be half updated.
            self.save_if_behind()
        self._shipper.send(self._ending(error))
        self._shipper.close()

    def _ending(self, error: BaseException | None) -> Ended:
        if isinstance(error, KeyboardInterrupt) or self._shipper.stop_requested.is_set():
            return Ended(state="stopped")
        if isinstance(error, Exception):
            return failures.explain(error).model_copy(update={"may_retry": False})
        if not self._iteration:
            return Ended(state="finished", reason="The script built it, and did not train it.")
        return Ended(state="finished", reason="The script is done with it.")


def _take_episodes(result: dict[str, Any]) -> Any:
    return result.get("env_runners", {}).pop(EPISODES_KEY, [])


def _with_episodes(result: dict[str, Any], episodes: Any) -> dict[str, Any]:
    return result | {"env_runners": result.get("env_runners", {}) | {EPISODES_KEY: episodes}}
