"""Follows an Algorithm of a script that rlweb did not launch, and writes its run to a folder."""

import json
import logging
import math
import re
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig

from trainer import ray_internals
from trainer.algorithms import CUSTOM, adapter_of_class
from trainer.job.results import EPISODES_KEY, Progress, Results
from trainer.ray_internals import older
from trainer.report import foreign
from trainer.report.events import Ended, Event, Iteration, MediaRefused
from trainer.report.files import Outgoing
from trainer.report.run_folders import RunWriter
from trainer.scripts import context
from trainer.scripts.following import Follower, live
from trainer.scripts.local import ending_of

_log = logging.getLogger(__name__)


class FolderFollower(Follower):
    """It saves no checkpoint of its own, and whatever goes wrong in it, the script goes on."""

    sends_checkpoints = True

    def __init__(self, algorithm: Algorithm, name: str | None, project: str) -> None:
        super().__init__(algorithm)
        self._name, self._project = name, project
        self._has_stepped = False
        self._mean_return = math.nan
        self._reported_iteration: int | None = None
        self._early_checkpoint: tuple[int, str] | None = None
        """One that a callback saved before its iteration was reported."""

    def begin(self, parent: Path, config: AlgorithmConfig) -> None:
        """Makes the run, in a new folder under `parent`."""
        algorithm = self.algorithm
        adapter = adapter_of_class(type(algorithm))
        algorithm_name = type(algorithm).__name__ if adapter.name == CUSTOM else adapter.name
        # The repr of a callback would show a token that it was given.
        settings = {key: value for key, value in config.to_dict().items() if "callbacks" not in key}
        self._writer = RunWriter(
            parent,
            name=_run_name(self._name, ray_internals.trial_folder(algorithm)) or algorithm_name,
            algorithm=algorithm_name,
            config=json.dumps(settings, default=str, skipkeys=True),
            project=self._project,
        )
        self._start_counting(config)
        live.append(self)

    def _start_counting(self, config: AlgorithmConfig) -> None:
        self._results = Results(
            config.metrics_num_episodes_for_smoothing,
            config.evaluation_interval,
            adapter_of_class(type(self.algorithm)),
            Progress(wall_time=ray_internals.time_total(self.algorithm)),
        )

    def _step(self, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if not self._has_stepped:  # By now, a restored Algorithm has its time back.
            self._has_stepped = True
            self._start_counting(self.algorithm.config)
        result = super()._step(step)
        self._fetch_episodes(result, self.algorithm.env_runner_group)
        self._fetch_episodes(result.get("evaluation", {}), self.algorithm.eval_env_runner_group)
        return result

    def _evaluate(
        self, evaluate: Callable[..., dict[str, Any]], *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        def evaluate_and_fetch() -> dict[str, Any]:
            result = evaluate(*args, **kwargs)
            if not self._is_stepping:
                algorithm = self.algorithm
                group = algorithm.eval_env_runner_group or algorithm.env_runner_group
                self._fetch_episodes(result, group)
            return result

        return super()._evaluate(evaluate_and_fetch)

    def _fetch_episodes(self, result: dict[str, Any], group: Any) -> None:
        """On an older Ray, puts the group's episodes where a recent one has them in the result."""
        if older.logs_objects() or not group or "env_runners" not in result:
            return
        try:
            episodes = older.take_from_runners(group, self.algorithm.config.sample_timeout_s)
        except Exception:  # Whatever it is, the script goes on.
            _log.exception("Some episodes could not be reported to rlweb.")
        else:
            result["env_runners"][EPISODES_KEY] = episodes

    def _send(self, event: Event) -> None:
        if isinstance(event, Iteration):
            self._mean_return = event.metrics.get("return_mean", math.nan)
        try:
            self._writer.append(event)
        except OSError as error:
            _log.error("A result could not be kept for rlweb: %s", error)

    def _send_with_files(self, items: Iterable[Outgoing]) -> None:
        try:
            self._writer.append_with_files(map(_warned_of, items))
        except OSError as error:
            _log.error("A file could not be kept for rlweb: %s", error)

    def _report(self, result: dict[str, Any]) -> None:
        super()._report(result)
        self._reported_iteration = result["training_iteration"]
        early, self._early_checkpoint = self._early_checkpoint, None
        if early and early[0] == self._reported_iteration:
            self._saved(early[1])

    def _saved(self, path: str) -> None:
        if self.algorithm.iteration != self._reported_iteration:
            self._early_checkpoint = self.algorithm.iteration, path
            return
        self._media.flush()
        try:
            if self.sends_checkpoints and foreign.is_new_api_stack(Path(path)):
                self._writer.add_checkpoint(Path(path), self._iteration, self._mean_return)
        except OSError as error:
            _log.error("A checkpoint could not be kept for rlweb: %s", error)

    def _close(self, error: BaseException | None) -> None:
        self._send(self._ending(error))

    def _ending(self, error: BaseException | None) -> Ended:
        if isinstance(error, KeyboardInterrupt):
            return Ended(state="stopped", reason="The script was interrupted.")
        if isinstance(error, SystemExit) and error.code:
            return ending_of(error.code if isinstance(error.code, int) else 1)
        if not isinstance(error, Exception):
            return self._finished()
        reason = f"The script raised {traceback.format_exception_only(error)[-1].strip()}"
        trace = "".join(traceback.format_exception(error))
        return Ended(state="failed", reason=reason[:1000], traceback=trace[-50_000:])


class LocalFollower(FolderFollower):
    """Follows an Algorithm under `rlweb report`, from before it is set up."""

    def __init__(self, algorithm: Algorithm) -> None:
        spec = context.current().spec
        super().__init__(algorithm, spec["name"], spec["project"])
        self._wrap("setup", self._setup)

    def _setup(self, setup: Callable[[AlgorithmConfig], None], config: AlgorithmConfig) -> None:
        try:
            self.begin(Path(context.current().folder), config)
        except Exception:  # Whatever it is, the script goes on.
            _log.exception(
                "This Algorithm is not reported to rlweb. Can its node write to %s?",
                context.current().folder,
            )
        try:
            setup(config)
        except BaseException as error:
            self.end(error)
            raise

    def end_at_exit(self, error: BaseException | None) -> None:
        if error:
            self.end(error)
        else:  # Only the command will see the exit code.
            self._leave()
            self._writer.folder.exit_mark.touch()


def _warned_of(item: Outgoing) -> Outgoing:
    """Names on the script's terminal what cannot be stored, since no job's log is read there."""
    if isinstance(item, MediaRefused):
        _log.warning("%s", item.describe())
    return item


def _run_name(name: str | None, trial_folder: str) -> str:
    """Returns the run's name, from the one given and Tune's trial folder without its time."""
    trial = re.sub(r"_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d$", "", trial_folder)
    return (f"{name[:50]}: {trial}" if name and trial else name or trial)[:120]
