"""Where the compared runs were changed while they trained, for the charts to mark."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlweb.metrics.selectors import series_of
from rlweb.runs.models import Change, Run
from rlweb.runs.selectors.changes import marks_of


def marks_of_all(runs: Sequence[Run], axis: str, places: Mapping[int, int]) -> list[dict[str, Any]]:
    """Returns the runs' marks on this axis. `places` has the number of each run's colour."""
    changed = set(Change.objects.filter(run__in=runs).values_list("run", flat=True))
    return [
        mark | {"run": run.pk, "place": places[run.pk]}
        for run in runs
        if run.pk in changed
        for mark in (_timed(run) if axis == "wall_time" else marks_of(run))
    ]


def _timed(run: Run) -> list[dict[str, Any]]:
    """Returns the run's marks, each with the time at which the iteration before it ended."""
    iterations, seconds = series_of(run, ["wall_time"], "iteration")["wall_time"]
    return [
        mark | {"wall_time": float(np.interp(mark["iteration"] - 1, iterations, seconds))}
        for mark in (marks_of(run) if len(seconds) else ())
    ]
