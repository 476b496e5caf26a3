"""Adds up the seconds that methods take, and those that RLlib's timers only average."""

import threading
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any


class Stopwatch:
    """Runs while any of the calls that it times is under way, so nothing is counted twice."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds = self._since = 0.0
        self._calls = 0

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._seconds + (perf_counter() - self._since if self._calls else 0)

    def timing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            with self._lock:
                if not self._calls:
                    self._since = perf_counter()
                self._calls += 1
            try:
                return function(*args, **kwargs)
            finally:
                with self._lock:
                    self._calls -= 1
                    if not self._calls:
                        self._seconds += perf_counter() - self._since

        return timed

    def time(self, owner: object, *methods: str) -> None:
        """Times these methods of one object. Its class stays as it is."""
        for method in methods:
            setattr(owner, method, self.timing(getattr(owner, method)))


def add_up(timer: Any, totals: defaultdict[str, float], activity: str) -> None:
    """Adds each duration that one of a MetricsLogger's timers is given to the activity's total."""
    if "push" in vars(timer):
        return
    push = timer.push

    def add_and_push(seconds: float) -> None:
        totals[activity] += seconds
        push(seconds)

    timer.push = add_and_push
