"""Lets several training processes take short turns, so that all meet the same machine."""

import time
from collections.abc import Callable
from multiprocessing.connection import Client, Connection

TURN_S = 0.5


def serve(address: str, train: Callable[[], float], warm_up: int) -> None:
    """Trains whenever it is asked to. `train` does an iteration, and returns all steps so far."""
    while (steps := train()) <= warm_up:
        pass
    with Client(address) as benchmark:
        while benchmark.recv():
            before, began = steps, time.perf_counter()
            while (steps := train()) and time.perf_counter() - began < TURN_S:
                pass
            benchmark.send((steps - before, time.perf_counter() - began))


def speeds(sides: dict[str, Connection], seconds: float) -> dict[str, float]:
    """Gives each side that many seconds, and returns its env steps per second."""
    steps, spent = dict.fromkeys(sides, 0.0), dict.fromkeys(sides, 0.0)
    while spent[name := min(spent, key=spent.__getitem__)] < seconds:
        sides[name].send(True)
        made, taken = sides[name].recv()
        steps[name] += made
        spent[name] += taken
    for side in sides.values():
        side.send(False)
    return {name: steps[name] / spent[name] for name in sides}
