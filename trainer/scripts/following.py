"""Follows an Algorithm that a script trains by itself, and turns what it does into events."""

import atexit
import logging
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.core import COMPONENT_METRICS_LOGGER

from trainer.job.results import EPISODES_KEY, Results, finished_in, in_events, record_of
from trainer.media.finding import MediaFinder
from trainer.media.logged import Content, Logged
from trainer.media.sending import MediaSender
from trainer.report.events import Ended, Episodes, Event
from trainer.report.files import Outgoing

_log = logging.getLogger(__name__)
live: list["Follower"] = []
"""The followers in this process whose runs have begun and not ended."""


@atexit.register
def _end_all() -> None:
    # A prompt goes on after an error, so there the last one did not end anything.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    for follower in list(live):
        follower.end_at_exit(error)


class Follower(ABC):
    """Wraps the methods of one Algorithm object. Its class, and its config, stay as they are.

    A subclass says where the events go. To begin the run, it sets `_results` and joins `live`.
    """

    _results: Results

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm = weakref.ref(algorithm)
        self._iteration = 0
        self._is_stepping = False
        self._is_reported = False
        """The latest iteration has been reported, and no other has begun."""
        self._error: BaseException | None = None
        self._finder = MediaFinder()
        self._media = MediaSender(self._send_with_files, self._is_media_full)
        self._wrap("step", self._step)
        self._wrap("evaluate", self._evaluate)
        self._wrap("log_result", self._log_result)
        self._wrap("save_to_path", self._save_to_path)
        self._wrap("get_state", _state_without_episodes)
        self._wrap("set_state", self._set_state)
        self._wrap("cleanup", self._cleanup)
        weakref.finalize(algorithm, self.end, None).atexit = False

    @abstractmethod
    def _send(self, event: Event) -> None: ...

    @abstractmethod
    def _send_with_files(self, items: Iterable[Outgoing]) -> None:
        """Sends events, each after its file. Any thread may call it, until `_close`."""

    @abstractmethod
    def _saved(self, path: str) -> None:
        """Is called once the script has saved a checkpoint."""

    @abstractmethod
    def _close(self, error: BaseException | None) -> None:
        """Sends the run's last events."""

    def _is_media_full(self) -> bool:
        return False

    @property
    def _logger(self) -> Any:
        """The Algorithm's metrics logger, which the old API stack may lack."""
        return getattr(self.algorithm, "metrics", None)

    @property
    def algorithm(self) -> Algorithm:
        algorithm = self._algorithm()
        assert algorithm is not None
        return algorithm

    def _wrap(self, name: str, wrapper: Callable[..., Any]) -> None:
        """Makes the Algorithm call `wrapper`, with the method itself as its first argument."""
        setattr(self.algorithm, name, partial(wrapper, getattr(self.algorithm, name)))

    def _step(self, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        self._take_late_media()
        self._is_stepping, self._is_reported, self._error = True, False, None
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
        if not self._is_stepping:
            if self in live:
                steps = self._results.env_steps
                records = (record_of(one, steps, evaluation=True) for one in finished_in(result))
                for group in in_events(records):
                    self._send(Episodes(iteration=self._iteration, episodes=group))
                self._add_media(self._finder.in_evaluation(result, self._logger))
            _take_episodes(result)
        return result

    def _log_result(self, log_result: Callable[[Any], None], result: dict[str, Any]) -> None:
        """The script's callbacks see the result without rlweb's records, and may add to it."""
        played, evaluated = _take_episodes(result), _take_episodes(result.get("evaluation", {}))
        log_result(result)
        if self not in live:
            return
        try:
            reported = _with_episodes(result, played)
            reported["evaluation"] = _with_episodes(result.get("evaluation", {}), evaluated)
            self._report(reported)
        except Exception:  # Whatever it is, the script goes on.
            _log.exception("This iteration could not be reported to rlweb.")

    def _report(self, result: dict[str, Any]) -> None:
        self._iteration = self._next_iteration(result["training_iteration"])
        for event in self._results.events(result):
            self._send(event.model_copy(update={"iteration": self._iteration}))
        self._add_media(self._finder.in_result(result, self._logger))
        self._is_reported = True

    def _add_media(self, items: list[tuple[str, Content]]) -> None:
        self._media.add(Logged(self._iteration, self._results.env_steps, items))

    def _take_late_media(self) -> None:
        """Gives the latest iteration what the script's own loop has logged since it ended."""
        if not (self._is_reported and self in live and self._algorithm() is not None):
            return
        try:
            self._add_media(self._finder.in_result({}, self._logger))
        except Exception:  # Whatever it is, the script goes on.
            _log.exception("Some logged media could not be reported to rlweb.")

    def _leave(self) -> None:
        """Hands on the last media. Nothing is reported after that but the run's end."""
        self._take_late_media()
        live.remove(self)
        self._media.flush()

    def _set_state(self, set_state: Callable[..., None], state: Any) -> None:
        set_state(state)
        if COMPONENT_METRICS_LOGGER in state:
            self._finder.skip_restored(self._logger)

    def _next_iteration(self, own: int) -> int:
        """A script may restore an earlier checkpoint, but a run's count never goes back."""
        return max(self._iteration + 1, own)

    def _save_to_path(self, save_to_path: Callable[..., str], *args: Any, **kwargs: Any) -> str:
        path = save_to_path(*args, **kwargs)
        if self in live:
            self._take_late_media()
            self._saved(path)
        return path

    def _cleanup(self, cleanup: Callable[[], None]) -> None:
        self.end(self._error or sys.exc_info()[1])
        cleanup()

    def end(self, error: BaseException | None) -> None:
        if self in live:
            self._leave()
            self._close(error)

    def end_at_exit(self, error: BaseException | None) -> None:
        self.end(error)

    def _finished(self) -> Ended:
        if not self._iteration:
            return Ended(state="finished", reason="The script built it, and did not train it.")
        return Ended(state="finished", reason="The script is done with it.")


def _state_without_episodes(get_state: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """RLlib's metrics hold on to the latest records, and a checkpoint would then need rlweb."""
    state = get_state(*args, **kwargs)
    stats = state.get(COMPONENT_METRICS_LOGGER, {}).get("stats", {})
    for key in [key for key in stats if EPISODES_KEY in key]:
        del stats[key]
    return state


def _take_episodes(result: dict[str, Any]) -> Any:
    return result.get("env_runners", {}).pop(EPISODES_KEY, [])


def _with_episodes(result: dict[str, Any], episodes: Any) -> dict[str, Any]:
    return result | {"env_runners": result.get("env_runners", {}) | {EPISODES_KEY: episodes}}
