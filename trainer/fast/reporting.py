"""Switches the fast path on for a run, and tells the server which of its parts are in use."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import ray

from trainer.report.events import FastPath

if TYPE_CHECKING:
    from ray.rllib.algorithms import Algorithm

PARTS = ("sampling", "replay_buffer", "batches", "losses", "updates", "optimizer", "metrics")
RAY_VERSION = "2.61"
"""The parts stand in for this version's private methods."""


def has_known_ray() -> bool:
    return bool(ray.__version__.startswith(f"{RAY_VERSION}."))


class FastPathOfRun:
    def __init__(self, algorithm: Algorithm, *, is_wanted: bool) -> None:
        self._reasons: Callable[[], dict[str, str | None]]
        self._said: FastPath | None = None
        if reason := _reason_against_all(algorithm, is_wanted=is_wanted):
            self._reasons = lambda: dict.fromkeys(PARTS, reason)
        else:
            from trainer.fast.installing import Installed

            self._reasons = Installed(algorithm).follow

    def begin_another_run(self) -> None:
        """Has the next news say all again, for an Algorithm that Tune uses for a further trial."""
        self._said = None

    def news(self) -> list[FastPath]:
        """Returns the event that says what is used, if that has not been said yet."""
        reasons = self._reasons()
        event = FastPath(
            used=[part for part, reason in reasons.items() if reason is None],
            not_used={part: reason for part, reason in reasons.items() if reason},
        )
        said, self._said = self._said, event
        return [] if event == said else [event]


def _reason_against_all(algorithm: Algorithm, *, is_wanted: bool) -> str | None:
    if not is_wanted:
        return "The run has fast_path: false."
    if not has_known_ray():
        return f"It is made for Ray {RAY_VERSION}, and the job has {ray.__version__}."
    if not algorithm.config.enable_env_runner_and_connector_v2:
        return "The config is for RLlib's old API stack."
    return None
