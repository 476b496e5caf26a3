"""Gives back the 200 MB that RLlib takes in the worker, which needs it only now and then.

The worker imports RLlib to plan a sweep's runs, or a source that has been read. Python cannot
forget an import, so once nothing has run for a while, the worker starts afresh in place.
"""

import os
import sys
from time import monotonic

import psutil

from rlweb.runs.models import LIVE, Job
from rlweb.stack import processes

IDLE_FOR_S = 300


class IdleWatch:
    def __init__(self) -> None:
        self._busy_at = monotonic()

    def holds_unused_rllib(self) -> bool:
        """Call this every minute or so."""
        if "ray.rllib" not in sys.modules or Job.objects.filter(state__in=LIVE).exists():
            self._busy_at = monotonic()
        return monotonic() - self._busy_at > IDLE_FOR_S


def start_afresh() -> None:
    """Runs this process's command again. The worker holds no state, and keeps its process id."""
    processes.kill(psutil.Process().children())
    os.execv(sys.executable, sys.orig_argv)
