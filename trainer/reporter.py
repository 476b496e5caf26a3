"""The callback by which a script of your own shows up in rlweb.

config.callbacks(reporter(name="mine"))
"""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback

from trainer.job.episodes import EpisodeRecorder
from trainer.report.syncing import LiveSync
from trainer.scripts import context
from trainer.scripts.reported import FolderFollower
from trainer.sources import workers

_log = logging.getLogger(__name__)


def reporter(
    url: str | None = None, token: str | None = None, name: str | None = None, project: str = ""
) -> Callable[[], RLlibCallback]:
    """Returns a callback for `config.callbacks`, to use alone or in a list.

    By default it reports to RLWEB_URL with RLWEB_TOKEN. A token that is given here is saved with
    the config, in checkpoints and in params.json. Those checkpoints are then not sent.

    If RLWEB_OFFLINE names a folder, it writes there instead, for `rlweb sync`. In rlweb's own jobs
    and under `rlweb report`, which make the runs themselves, it does nothing.
    """
    if _is_followed_already():
        return RLlibCallback
    if offline := os.environ.get("RLWEB_OFFLINE"):
        Path(offline).mkdir(parents=True, exist_ok=True)
        return partial(Reporter, "", None, name, project, str(Path(offline).resolve()))
    url = url or os.environ.get("RLWEB_URL")
    if not (url and (token or os.environ.get("RLWEB_TOKEN"))):
        raise ValueError("Set RLWEB_URL and RLWEB_TOKEN, or give url and token.")
    return partial(Reporter, url, token, name, project)


def _is_followed_already() -> bool:
    return context.VARIABLE in os.environ or workers.VARIABLE in os.environ


class Reporter(EpisodeRecorder):
    """Records episodes on each env runner, and follows the Algorithm. Checkpoints pickle it."""

    only_watches = True

    def __new__(cls, *_: object) -> Any:
        """A config from a checkpoint may bring it into a script that is followed already."""
        return RLlibCallback() if _is_followed_already() else super().__new__(cls)

    def __init__(
        self, url: str, token: str | None, name: str | None, project: str = "", offline: str = ""
    ) -> None:
        super().__init__()
        self.url, self.token, self.offline = url, token, offline
        self.name, self.project = name, project

    def on_algorithm_init(self, *, algorithm: Algorithm, **_: object) -> None:
        _CallbackFollower(algorithm, self)


class _CallbackFollower(FolderFollower):
    """Its run begins with the first iteration, so an Algorithm that is only played makes none."""

    def __init__(self, algorithm: Algorithm, callback: Reporter) -> None:
        super().__init__(algorithm, callback.name, callback.project)
        self.sends_checkpoints = not callback.token
        self._callback = callback
        self._sync: LiveSync | None = None

    def _step(self, step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if not self._has_stepped:
            try:
                self.begin(self._parent_folder(), self.algorithm.config)
            except Exception:  # Whatever it is, the training goes on.
                _log.exception("This Algorithm is not reported to rlweb.")
        return super()._step(step)

    def _parent_folder(self) -> Path:
        callback = self._callback
        if callback.offline:
            return Path(callback.offline)
        self._sync = LiveSync(callback.url, callback.token or os.environ.get("RLWEB_TOKEN", ""))
        return self._sync.folder

    def _close(self, error: BaseException | None) -> None:
        super()._close(error)
        if self._sync:
            self._sync.finish()
