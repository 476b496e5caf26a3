"""Moves files between an actor and the driver, which may be on different nodes."""

import tempfile
from collections.abc import Callable, Iterator

from trainer.report.files import Outgoing


class FileTransfer:
    """Each call carries one part of a file, so that parts never pile up in Ray's object store."""

    def begin_receiving(self) -> None:
        self._received = tempfile.TemporaryFile()  # noqa: SIM115  (whatever reads it closes it)

    def receive(self, part: bytes) -> None:
        self._received.write(part)

    def received(self) -> bytes:
        """Returns the file. The driver hands this result to another call without fetching it."""
        with self._received as file:
            file.seek(0)
            return file.read()

    def begin_sending(self, method: Callable[..., Iterator[Outgoing]], **options: object) -> None:
        """Starts a method of this actor's that yields files and events."""
        self._outgoing = method(self, **options)

    def next_to_send(self) -> Outgoing | None:
        return next(self._outgoing, None)

    def end_sending(self) -> None:
        """Lets go of the method, which frees its temporary files if it had not come to its end."""
        del self._outgoing
