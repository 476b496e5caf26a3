"""The driver's calls to its actor."""

import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.actor import ActorHandle

from trainer.job.driver import failures, output
from trainer.job.driver.placement import StoppedEarly
from trainer.report.calls import Assignment, FileRequest
from trainer.report.files import RAY_PART_BYTES, Outgoing
from trainer.report.shipper import Shipper

_END_PATIENCE_S = 5


def awaited(
    call: ray.ObjectRef,
    *,
    stop_on: Shipper | None = None,
    watch_log: bool = False,
    meanwhile: Callable[[], None] = lambda: None,
) -> Any:
    """Waits for a remote call and returns its result, watching the log for runners' errors.

    A stop request to `stop_on` raises StoppedEarly. `watch_log` includes errors in the user's code.
    """
    while not ray.wait([call], timeout=0.5)[0]:
        meanwhile()
        if stop_on and stop_on.stop_requested.is_set():
            raise StoppedEarly
        failures.raise_hidden_errors(output.latest_lines(), include_user_code=watch_log)
    failures.raise_hidden_errors(output.latest_lines(), include_user_code=watch_log)
    return ray.get(call)


def setup(actor: ActorHandle, assignment: Assignment, shipper: Shipper) -> FileRequest | None:
    """Sets the actor up. Returns the checkpoint to start from, which is downloaded meanwhile."""
    agents_seen = actor.setup.remote(assignment)
    checkpoint = None if assignment.start_iteration is None else FileRequest()
    if checkpoint:
        deliver(actor, checkpoint, shipper)
    shipper.send(awaited(agents_seen, stop_on=shipper))
    return checkpoint


def deliver(actor: ActorHandle, wanted: FileRequest, shipper: Shipper) -> None:
    """Downloads a file to this node's disk, and then hands it to the actor part by part."""
    with tempfile.TemporaryFile() as file:
        for part in shipper.download(wanted):
            file.write(part)
            if shipper.stop_requested.is_set():
                raise StoppedEarly
        file.seek(0)
        awaited(actor.begin_receiving.remote(wanted), stop_on=shipper)
        while part := file.read(RAY_PART_BYTES):
            awaited(actor.receive.remote(wanted, part), stop_on=shipper)


def relay(
    actor: ActorHandle,
    method: Callable[..., Iterator[Outgoing]],
    shipper: Shipper,
    **options: object,
) -> int:
    """Ships the files and events that an actor's method yields. Returns the last event's number."""
    ray.get(actor.begin_sending.remote(method, **options))
    try:
        return shipper.send_with_files(iter(lambda: ray.get(actor.next_to_send.remote()), None))
    finally:
        # An actor that is ended in the middle of a call prints a stack trace of Ray's.
        ray.wait([actor.end_sending.remote()], timeout=_END_PATIENCE_S)
