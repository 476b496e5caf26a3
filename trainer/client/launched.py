"""What runs, sweeps and scripts have in common."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, ClassVar, TypeVar

from trainer.client import waiting
from trainer.client.errors import Failed
from trainer.client.server import Server
from trainer.client.stored import File

Self = TypeVar("Self", bound="Launched")


class Launched:
    """Its attributes are the fields of its REST route, as they were when it was last fetched."""

    kind: ClassVar[str]
    id: int
    name: str
    state: str
    project: str
    spec: dict[str, Any]
    data: dict[str, Any]
    """The whole of the server's last reply."""

    def __init__(self, server: Server, data: dict[str, Any]) -> None:
        self._server = server
        self._take(data)

    @classmethod
    def fetch(cls: type[Self], server: Server, id: int) -> Self:
        return cls(server, server.call("GET", f"{cls.kind}s/{int(id)}"))

    @property
    def url(self) -> str:
        """The address of its page."""
        return f"{self._server.url}/{self._route}"

    @property
    def is_live(self) -> bool:
        return self.state in waiting.LIVE

    def refresh(self: Self) -> Self:
        self._take(self._server.call("GET", self._route))
        return self

    def wait(
        self: Self, *, timeout: float | None = None, progress: bool = True, check: bool = True
    ) -> Self:
        """Waits until it has ended, through any restart of the server, and returns it.

        Raises Failed if it failed, unless `check` is false, and TimeoutError after `timeout`
        seconds. An interrupt ends only the waiting.
        """
        with waiting.progress_bar(self._title, is_wanted=progress) as show:
            self._watch(show, timeout)
        if check and (failure := self.failure()):
            raise Failed(failure)
        return self

    def failure(self) -> str:
        """Returns why it has failed, or "" if it has not."""
        return failure_of(self.kind, self.data) if self.state == "failed" else ""

    def __repr__(self) -> str:
        return f"<{self._title} {self.name!r}: {self.state}, {self._so_far()}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Launched) and self.url == other.url

    def __hash__(self) -> int:
        return hash(self._route)

    @property
    def _route(self) -> str:
        return f"{self.kind}s/{self.id}"

    @property
    def _title(self) -> str:
        return f"{self.kind.capitalize()} {self.id}"

    def _take(self, data: dict[str, Any]) -> None:
        self.data = data
        vars(self).update({name: data[name] for name in data if not hasattr(type(self), name)})

    def _act(self: Self, action: str, options: dict[str, Any] | None = None) -> Self:
        self._take(self._server.call("POST", f"{self._route}/{action}", options))
        return self

    def _watch(self, show: waiting.Show, timeout: float | None) -> None:
        raise NotImplementedError

    def _so_far(self) -> str:
        raise NotImplementedError


class Logging(Launched):
    """A run or a script, each of which has a log and files."""

    reason: str

    def log(self) -> str:
        """Returns all that it has printed, with any control characters as they were."""
        return self._log_after(0)[0]

    def follow_log(self) -> Iterator[str]:
        """Yields its log so far, and then each new piece of it until it has ended."""
        cursor = 0
        show = waiting.state_lines(self._title)
        # The state is read first, so the last piece holds all that came before the end.
        for data in waiting.polled(self._server, self._route, show):
            self._take(data)
            text, cursor = waiting.patiently(partial(self._log_after, cursor), show)
            yield text

    def files(self, pattern: str = "*") -> list[File]:
        """Returns the files that its code has written, whose paths match, as in `*.csv`."""
        listed = self._server.call("GET", f"{self._route}/files")
        return [File(self._server, data) for data in listed if fnmatchcase(data["path"], pattern)]

    def _log_after(self, cursor: int) -> tuple[str, int]:
        with self._server.open("GET", f"{self._route}/log", query={"after": cursor}) as reply:
            return reply.content.decode(errors="replace"), int(reply.headers["Log-Cursor"])


def failure_of(what: str, job: dict[str, Any]) -> str:
    return f"{job.get('own_traceback', '')}\nThe {what} has {job['state']}. {job['reason']}".strip()
