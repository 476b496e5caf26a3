"""Ships a job's events and files from a thread. Training never waits for the web server."""

import contextlib
import secrets
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus

import requests

from trainer.report import splitting
from trainer.report.calls import (
    AlgorithmRequest,
    Assignment,
    Change,
    Claim,
    FileRequest,
    Receipt,
    Registered,
)
from trainer.report.events import Ended, Episodes, Event, Iteration, Log, Message, SentFile
from trainer.report.files import FilePart, Outgoing
from trainer.report.journal import Journal
from trainer.report.link import Link, NoAnswer, Refused, Reply, TooLarge
from trainer.report.spool import Spool
from trainer.report.uploads import Upload

BATCH_BYTES = 1_000_000
CLAIM_PATIENCE_S = 300
"""A job waits this long for a server that it has never reached."""
PATIENCE_S = 24 * 3600
"""A job waits this long for a server that has gone away, to send its last events."""
UNCLAIMED = "rlweb did not hand out this job: "
"""Begins the last line of a job that cannot report, for the server to find in Ray's log."""
_POLL_S = 1.0
_GATHER_S = 0.1
"""After a quiet spell, the first event waits this long for others to share its request."""
_PACE_S = 0.5
"""Once an iteration is stored, later results gather this long. Each request costs both sides."""
_MOST_OPEN_FILES = 16
"""Further files that wait for the server share a spool."""
_ITERATION = b'{"kind":"iteration"'


class Shipper:
    def __init__(self, url: str) -> None:
        self.stop_requested = threading.Event()
        self.commands: list[str] = []
        """The commands in the latest receipt."""
        self.is_media_full = False
        """rlweb takes no more images, videos or text of this run."""
        self._changes: list[Change] = []
        self._taken: set[int] = set()
        self.url = url
        self._link = Link(url)
        self.token = secrets.token_urlsafe(32)
        self._journal = Journal(tempfile.TemporaryFile())  # noqa: SIM115  (open until the job exits)
        self._uploads: deque[Upload] = deque()
        self._spool = Spool()
        self._polled_at = time.monotonic()
        self._batch_bytes = BATCH_BYTES
        self._last_failure = ""
        self._wake = threading.Event()
        self._hurry = threading.Event()
        """Something has come that should not wait for results to gather."""
        self._deadline: float | None = None
        self._thread = threading.Thread(target=self._ship, name="shipper", daemon=True)

    def claim(self, submission_id: str, ticket: str) -> Assignment:
        """Exchanges the ticket for the job's assignment, and begins to ship."""
        claim = Claim(submission_id=submission_id, ticket=ticket, token=self.token)
        assignment = self._post_with_retries("/claim", claim, _parse_assignment, CLAIM_PATIENCE_S)
        self._start_shipping()
        return assignment

    def ask_for_run(self, script_token: str, request: AlgorithmRequest) -> None:
        """Makes a queued run for an Algorithm that a launched script is about to build."""
        self._link.authorize(script_token)
        self._post_with_retries("/algorithm", request, parse_registered, PATIENCE_S)
        self.commands = ["wait"]
        self._start_shipping()

    def report_as(self, token: str) -> None:
        """Begins to ship for a job that another process has made, with the token that it chose."""
        self.token = token
        self._start_shipping()

    def download(self, request: FileRequest) -> Iterator[bytes]:
        """Yields a file's parts. After a break, it asks again for the part that it had come to."""
        while part := self._post_with_retries("/checkpoint", request, _parse_file_part, PATIENCE_S):
            yield part
            request = request.model_copy(update={"offset": request.offset + len(part)})

    def send_with_files(self, items: Iterable[Outgoing]) -> int:
        """Sends events, and the files that `parts_of` puts before them. Returns the last number.

        The files wait on this node's disk, so it returns without waiting for the server. Any thread
        may call it.
        """
        number, content = 0, tempfile.TemporaryFile()  # noqa: SIM115  (its upload closes it)
        try:
            for item in items:
                if isinstance(item, FilePart):
                    content.write(item.data)
                elif isinstance(item, SentFile):
                    content.flush()
                    is_crowded = len(self._uploads) >= _MOST_OPEN_FILES
                    waiting = self._spool.take(content) if is_crowded else content
                    self._uploads.append(Upload(item, waiting, self._journal.last_number()))
                    content = tempfile.TemporaryFile()  # noqa: SIM115
                else:
                    number = self.send(item)
        finally:
            content.close()
        return number

    def send(self, event: Event) -> int:
        """Queues an event, and returns its number."""
        number = self._journal.append(event)
        if not isinstance(event, Iteration | Episodes | Log):
            self._hurry.set()
        self._wake.set()
        return number

    def has_stored(self, number: int) -> bool:
        """Returns whether rlweb has this event. If so, `commands` already take it into account."""
        return self._journal.acknowledged >= number

    def take_changes(self, prefix: str = "") -> list[Change]:
        """Returns the changes to paths with this prefix that have not been taken yet, in order.

        The caller answers each with a `Changed` event.
        """
        new = [c for c in self._changes if c.id not in self._taken and c.path.startswith(prefix)]
        self._taken.update(change.id for change in new)
        return new

    def close(self, patience: float = PATIENCE_S) -> bool:
        """Waits up to `patience` seconds, and returns whether every event is stored."""
        self._deadline = time.monotonic() + patience
        self._hurry.set()
        self._wake.set()
        self._thread.join()
        return not self._journal

    def _start_shipping(self) -> None:
        self._link.authorize(self.token)
        self._thread.start()

    def _ship(self) -> None:
        while self._deadline is None or (self._journal and time.monotonic() < self._deadline):
            if not self._journal:
                # An empty batch is sent all the same: commands come back in the replies.
                self._wake.wait(_POLL_S / 4 if "wait" in self.commands else _POLL_S)
                self._wake.clear()
                time.sleep(_GATHER_S)
            try:
                self._ship_a_batch()
                self._last_failure = ""
            except Refused as refusal:
                self.stop_requested.set()
                _print_to_stderr(f"rlweb no longer takes this job's events: {refusal}")
                return
            except Exception as error:  # Without this thread, training would go on unrecorded.
                self._wait_after(error)

    def _ship_a_batch(self) -> None:
        self._hurry.clear()
        latest, lines = self._journal.last_number(), self._journal.pending(self._batch_bytes)
        if self._uploads:  # Events that were sent after a file wait for it.
            earlier = self._uploads[0].after_event - self._journal.acknowledged
            if earlier <= 0:
                self._upload_a_part()
                return
            lines = lines[:earlier]
        try:
            self._post_batch(lines)
        except TooLarge as error:
            if not lines:
                raise
            if len(lines) > 1:
                self._batch_bytes = sum(map(len, lines)) // 2
            else:
                self._split(lines[0], error)
        is_idle = self.has_stored(latest) and not self._uploads and self._deadline is None
        if is_idle and any(line.startswith(_ITERATION) for line in lines):
            self._hurry.wait(_PACE_S)

    def _upload_a_part(self) -> None:
        if time.monotonic() - self._polled_at > _POLL_S:  # A stop gets through a long upload.
            self._post_batch([])
        if self._uploads[0].advance(self._link):
            self._uploads.popleft()

    def _post_batch(self, lines: list[bytes]) -> None:
        first = self._journal.stored + 1
        receipt = self._link.post("", batch_of(first, lines), parse_receipt)
        self.commands, self._polled_at = receipt.commands, time.monotonic()
        self._changes = receipt.changes
        self.is_media_full |= "no media" in receipt.commands
        if "stop" in receipt.commands:
            self.stop_requested.set()
        self._journal.acknowledge(receipt.stored)
        if lines and receipt.stored < first:
            raise NoAnswer(f"rlweb has {receipt.stored} events, and the job has only later ones.")

    def _split(self, line: bytes, error: TooLarge) -> None:
        """Halves an event that is too large. If it cannot, the job fails, and its run says why."""
        stored = self._journal.stored
        self._post_batch([])
        if self._journal.stored > stored:  # It passed once before, and the receipt was lost.
            return
        if parts := splitting.halves(line):
            self._batch_bytes = min(self._batch_bytes, len(line) // 2)
            self._journal.replace_oldest(parts)
            return
        reason = f"The job cannot report. {error} Raise the limit of the proxy in front of rlweb."
        ended = Ended(state="failed", reason=reason).model_dump_json().encode()
        self._link.post("", batch_of(stored + 1, [ended]), parse_receipt)
        raise Refused(reason)

    def _post_with_retries(
        self,
        path: str,
        message: Message,
        parse: Callable[[requests.Response], Reply],
        patience: float,
    ) -> Reply:
        body, deadline = message.model_dump_json().encode(), time.monotonic() + patience
        while True:
            try:
                return self._link.post(path, body, parse)
            except NoAnswer as error:
                if time.monotonic() > deadline:
                    silence = f"No answer from {self._link.url} for {patience} seconds."
                    raise Refused(f"{silence} {error}") from error
                self._wait_after(error)

    def _wait_after(self, error: Exception) -> None:
        failure = str(error) if isinstance(error, NoAnswer) else repr(error)
        if failure != self._last_failure:
            self._last_failure = failure
            _print_to_stderr(f"Cannot report to {self._link.url}, and will keep trying. {failure}")
        time.sleep(_POLL_S)


def why_unreachable(url: str) -> str:
    """Returns why a job on this node could not reach rlweb, or an empty string if it could.

    It makes a claim with no ticket, which rlweb refuses in words of its own.
    """
    claim = Claim(submission_id="", ticket="", token=secrets.token_urlsafe(32))
    try:
        Link(url).post("/claim", claim.model_dump_json().encode(), _parse_assignment)
    except NoAnswer as error:
        return str(error)
    except Refused as refusal:
        is_rlwebs = refusal.status == HTTPStatus.FORBIDDEN and "ticket" in str(refusal)
        return "" if is_rlwebs else f"It answered {refusal}"
    return "What answered is not rlweb."


def batch_of(first: int, lines: list[bytes]) -> bytes:
    """Returns a `Batch` as JSON, from events that are JSON already."""
    return b'{"first":%d,"events":[%b]}' % (first, b",".join(lines))


def _print_to_stderr(text: str) -> None:
    """Prints to the process's real stderr, since the job's own log is what cannot be sent."""
    with contextlib.suppress(OSError, ValueError):
        print(text, file=sys.__stderr__, flush=True)


def _parse_assignment(reply: requests.Response) -> Assignment:
    return Assignment.model_validate_json(reply.content)


def parse_receipt(reply: requests.Response) -> Receipt:
    return Receipt.model_validate_json(reply.content)


def parse_registered(reply: requests.Response) -> Registered:
    return Registered.model_validate_json(reply.content)


def _parse_file_part(reply: requests.Response) -> bytes:
    if reply.headers.get("Content-Type") != "application/octet-stream":
        raise ValueError("It is no file.")
    return reply.content
