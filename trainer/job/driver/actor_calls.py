"""The driver's calls to its actor."""

from collections.abc import Callable, Iterable
from typing import Any

import ray

from trainer.job.driver import failures, output
from trainer.job.driver.placement import StoppedEarly
from trainer.report.events import Assignment
from trainer.report.shipper import Shipper


def awaited(
    call: Any,
    *,
    stop_on: Shipper | None = None,
    watch_log: bool = False,
    meanwhile: Callable[[], None] = lambda: None,
) -> Any:
    while not ray.wait([call], timeout=0.5)[0]:
        meanwhile()
        if stop_on and stop_on.stop_requested.is_set():
            raise StoppedEarly
        _look_for_crashes(own_too=watch_log)
    _look_for_crashes(own_too=watch_log)
    return ray.get(call)


def _look_for_crashes(*, own_too: bool) -> None:
    log = output.latest_lines()
    failures.raise_uncovered(log)
    failures.raise_outside_space(log)
    if own_too:
        failures.raise_own_crash(log)


def setup(actor: Any, assignment: Assignment, shipper: Shipper) -> bytes | None:
    """Returns the checkpoint to start from, which is fetched while the actor imports RLlib."""
    seen = actor.setup.remote(assignment)
    checkpoint = None if assignment.start_iteration is None else shipper.fetch_checkpoint()
    shipper.send(awaited(seen, stop_on=shipper))
    return checkpoint


def relay(events: Iterable[Any], shipper: Shipper) -> int:
    """From a method that yields them. Returns the number of the last."""
    return max(shipper.send(ray.get(each)) for each in events)
