"""What differs on an older Ray, which a script that only reports to rlweb may have."""

from collections import deque
from functools import cache
from pathlib import Path
from typing import Any

_KEPT = "rlweb_kept"
_MOST_KEPT = 100_000
"""Nobody may ever ask a runner that a script has built by itself."""


def temp_folder() -> Path:
    """Returns Ray's temporary folder on this node. Only a recent Ray has a public way to tell."""
    from ray._private.worker import global_worker

    return Path(global_worker.node.get_temp_dir_path())


@cache
def logs_objects() -> bool:
    """Returns whether RLlib's metrics can carry objects from env runners to the Algorithm.

    An older logger offers to, but some raise as they merge them, and others save them for good.
    """
    from ray.rllib.utils.metrics import stats

    return hasattr(stats, "ItemSeriesStats")


def keep_on_runner(runner: Any, item: object) -> None:
    runner.__dict__.setdefault(_KEPT, deque(maxlen=_MOST_KEPT)).append(item)


def take_from_runners(group: Any, timeout_s: float | None) -> list[Any]:
    """Returns all that the group's env runners have kept since the last call."""
    kept = group.foreach_env_runner(
        lambda runner: runner.__dict__.pop(_KEPT, ()), timeout_seconds=timeout_s
    )
    return [item for items in kept for item in items]
