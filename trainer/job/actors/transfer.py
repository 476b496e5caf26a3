"""Moves files between an actor and the driver, which may be on different nodes."""

import tempfile
from collections.abc import Callable, Iterator
from typing import IO

from trainer.report.calls import FileRequest
from trainer.report.files import Outgoing


class FileTransfer:
    """Each call carries one part of a file, so that parts never pile up in Ray's object store."""

    def __init__(self) -> None:
        self.received: dict[FileRequest, IO[bytes]] = {}
        """The files are on this node's disk, and have no name, so none outlives a killed actor."""

    def begin_receiving(self, file: FileRequest) -> None:
        self.received[file] = tempfile.TemporaryFile()  # noqa: SIM115  (its last reader closes it)

    def receive(self, file: FileRequest, part: bytes) -> None:
        self.received[file].write(part)

    def discard_received(self, file: FileRequest) -> None:
        self.received.pop(file).close()

    def begin_sending(self, method: Callable[..., Iterator[Outgoing]], **options: object) -> None:
        """Starts a method of this actor's that yields files and events."""
        self._outgoing = method(self, **options)

    def next_to_send(self) -> Outgoing | None:
        return next(self._outgoing, None)

    def end_sending(self) -> None:
        """Drops the generator, which removes its temporary files if it was cut short."""
        del self._outgoing
