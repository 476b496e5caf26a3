"""The callback by which a script of your own shows up in rlweb, live.

config.callbacks(reporter(name="mine"))
"""

import atexit
import json
import logging
import os
import re
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ray.rllib.algorithms import Algorithm

from trainer import ray_internals
from trainer.algorithms import CUSTOM, adapter_of_class
from trainer.job.episodes import EpisodeRecorder
from trainer.job.results import EPISODES_KEY, Progress, Results
from trainer.report import foreign
from trainer.report.events import CheckpointSaved, Ended
from trainer.report.files import Outgoing, parts_of
from trainer.report.link import Refused
from trainer.report.shipper import Shipper

LAST_WAIT_S = 10
"""A script that has ended waits this long for its last events to be stored."""
MAX_UNSTORED_CHECKPOINTS = 3
"""While this many checkpoints wait for the server, no more are sent."""

_log = logging.getLogger(__name__)


def reporter(
    url: str | None = None, token: str | None = None, name: str | None = None, project: str = ""
) -> Callable[[], "Reporter"]:
    """Returns a callback for `config.callbacks`, to use alone or in a list.

    By default it reports to RLWEB_URL with RLWEB_TOKEN. A token that is given here is saved with
    the config, in checkpoints and in params.json. Those checkpoints are then not sent.
    """
    url = url or os.environ.get("RLWEB_URL")
    if not (url and (token or os.environ.get("RLWEB_TOKEN"))):
        raise ValueError("Set RLWEB_URL and RLWEB_TOKEN, or give url and token.")
    return partial(Reporter, url, token, name, project)


class Reporter(EpisodeRecorder):
    """Records episodes on each env runner, and reports them from the Algorithm."""

    only_watches = True

    def __init__(self, url: str, token: str | None, name: str | None, project: str = "") -> None:
        super().__init__()
        self._url, self._token, self._name, self._project = url, token, name, project
        self._shipper: Shipper | None = None
        self._is_refused = False
        self._unstored: list[int] = []

    def on_train_result(self, *, algorithm: Algorithm, result: dict[str, Any], **_: object) -> None:
        try:
            shipper = self._shipper or self._begin(algorithm)
            if not self._is_refused:
                for event in self._results.events(dict(result)):
                    shipper.send(event)
        except Exception:  # Whatever it is, the training goes on.
            _log.exception("This iteration could not be reported to rlweb.")
        for part in (result, result.get("evaluation", {})):
            part.get("env_runners", {}).pop(EPISODES_KEY, None)

    def _begin(self, algorithm: Algorithm) -> Shipper:
        """Registers the run, and hooks into the Algorithm's saving and clean-up.

        This waits for the first result, so that an Algorithm which is only restored and played
        makes no run.
        """
        config = algorithm.config
        adapter = adapter_of_class(type(algorithm))
        self._results = Results(
            config.metrics_num_episodes_for_smoothing,
            config.evaluation_interval,
            adapter,
            Progress(wall_time=ray_internals.time_total(algorithm)),
        )
        algorithm_name = type(algorithm).__name__ if adapter.name == CUSTOM else adapter.name
        run_fields = {
            "name": _run_name(self._name, ray_internals.trial_folder(algorithm)) or algorithm_name,
            "algorithm": algorithm_name,
            "project": self._project,
            "config": json.dumps(_without_callbacks(config.to_dict()), default=str, skipkeys=True),
        }
        shipper = self._shipper = Shipper(self._url)
        threading.Thread(target=self._register, args=(shipper, run_fields), daemon=True).start()
        cleanup, save_to_path = algorithm.cleanup, algorithm.save_to_path

        def save_and_send(*args: object, **kwargs: object) -> str:
            path = save_to_path(*args, **kwargs)
            try:
                self._send_checkpoint(Path(path), algorithm.iteration)
            except Exception:  # Whatever it is, the training goes on.
                _log.exception("This checkpoint could not be sent to rlweb.")
            return path

        def end_and_clean_up() -> None:
            self._end(sys.exc_info()[1])
            cleanup()

        algorithm.cleanup, algorithm.save_to_path = end_and_clean_up, save_and_send
        # A prompt goes on after an error, so there the last one did not end anything.
        atexit.register(
            lambda: self._end(None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))
        )
        return shipper

    def _send_checkpoint(self, folder: Path, iteration: int) -> None:
        """Sends the checkpoint, unless the server is so far behind that it would fill the disk."""
        shipper = self._shipper
        if not shipper or self._token or self._is_refused or not foreign.is_new_api_stack(folder):
            return
        self._unstored = [
            event_number for event_number in self._unstored if not shipper.has_stored(event_number)
        ]
        if len(self._unstored) < MAX_UNSTORED_CHECKPOINTS:
            self._unstored.append(shipper.send_with_files(_packed(folder, iteration)))

    def _register(self, shipper: Shipper, run_fields: dict[str, str]) -> None:
        try:
            shipper.register(self._token or os.environ.get("RLWEB_TOKEN", ""), **run_fields)
        except Refused as refusal:
            self._is_refused = True
            _log.error("rlweb will not take this run, which trains on unreported: %s", refusal)

    def _end(self, error: BaseException | None) -> None:
        shipper, self._shipper = self._shipper, None
        if shipper is None or self._is_refused:
            return
        last = shipper.send(_ended_by(error))
        deadline = time.monotonic() + LAST_WAIT_S
        while not shipper.has_stored(last) and time.monotonic() < deadline:
            time.sleep(0.05)
        if shipper.has_stored(last):
            shipper.close()
        else:
            _log.warning(
                "rlweb is away, and has not had the last results. Import the trial instead."
            )


def _packed(folder: Path, iteration: int) -> Iterator[Outgoing]:
    """Yields a checkpoint's folder as a zip, and then its event."""
    with tempfile.TemporaryDirectory() as drafts:
        archive = foreign.pack(folder, Path(drafts, f"checkpoint-{iteration:06d}.zip"))
        sent = yield from parts_of(archive)
    yield CheckpointSaved(file=sent)


def _run_name(name: str | None, trial_folder: str) -> str:
    """Returns the run's name, from the one given and Tune's trial folder without its time."""
    trial = re.sub(r"_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d$", "", trial_folder)
    return (f"{name[:50]}: {trial}" if name and trial else name or trial)[:120]


def _ended_by(error: BaseException | None) -> Ended:
    if isinstance(error, KeyboardInterrupt):
        return Ended(state="stopped", reason="The script was interrupted.")
    if not isinstance(error, Exception):
        return Ended(state="finished", reason="The script has ended.")
    reason = f"The script raised {traceback.format_exception_only(error)[-1].strip()}"
    return Ended(
        state="failed", reason=reason, traceback="".join(traceback.format_exception(error))
    )


def _without_callbacks(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the config without its callbacks, whose repr would show the token."""
    return {key: value for key, value in config.items() if "callbacks" not in key}
