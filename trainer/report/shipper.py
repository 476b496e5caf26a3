"""Ships a job's events and files from a thread. Training never waits for the web server."""

import contextlib
import math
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
from trainer.report.events import (
    Assignment,
    Claim,
    Ended,
    Event,
    FileRequest,
    Message,
    Receipt,
    Registration,
    SentFile,
)
from trainer.report.files import FilePart, Outgoing
from trainer.report.journal import Journal
from trainer.report.link import Link, NoAnswer, Refused, T, TooLarge
from trainer.report.uploads import Upload

BATCH_BYTES = 1_000_000
CLAIM_PATIENCE_S = 300
"""How long a job waits for a server that it has never reached."""
PATIENCE_S = 24 * 3600
"""How long it waits for one that has gone away, to hand in its last events."""
UNCLAIMED = "rlweb did not hand out this job: "
"""Begins the last line of a job that cannot report, for the server to find in Ray's log."""
_POLL_S = 1.0
_GAP_S = 0.1


class Shipper:
    def __init__(self, url: str) -> None:
        self.stop_requested = threading.Event()
        self.commands: list[str] = []
        """Those of the latest receipt."""
        self._link = Link(url)
        self._token = secrets.token_urlsafe(32)
        self._journal = Journal(tempfile.TemporaryFile())  # noqa: SIM115  (open until the job exits)
        self._uploads: deque[Upload] = deque()
        self._polled_at = time.monotonic()
        self._batch_bytes = BATCH_BYTES
        self._last_fault = ""
        self._wake = threading.Event()
        self._deadline: float | None = None
        self._thread = threading.Thread(target=self._ship, name="shipper", daemon=True)

    def claim(self, submission_id: str, ticket: str) -> Assignment:
        """Exchange the ticket for the job's assignment, and begin to ship."""
        claim = Claim(submission_id=submission_id, ticket=ticket, token=self._token)
        assignment = self._insist("/claim", claim, _assignment, CLAIM_PATIENCE_S)
        self._begin()
        return assignment

    def register(self, users_token: str, **about: str) -> None:
        """In place of a claim, for a script that rlweb did not launch. It waits for the server."""
        self._link.authorize(users_token)
        self._insist("/register", Registration(token=self._token, **about), _run, math.inf)
        self._begin()

    def download(self, wanted: FileRequest) -> Iterator[bytes]:
        """Yields a file's parts. After a break, it asks again for the part that it had come to."""
        while part := self._insist("/checkpoint", wanted, _file, PATIENCE_S):
            yield part
            wanted = wanted.model_copy(update={"offset": wanted.offset + len(part)})

    def send_with_files(self, items: Iterable[Outgoing]) -> int:
        """Sends events, and the files that `parts_of` puts before them. Returns the last number.

        The files wait on this node's disk, so it returns without waiting for the server.
        """
        number, content = 0, tempfile.TemporaryFile()  # noqa: SIM115  (its upload closes it)
        try:
            for item in items:
                if isinstance(item, FilePart):
                    content.write(item.data)
                elif isinstance(item, SentFile):
                    content.flush()
                    self._uploads.append(Upload(item, content, self._journal.last_number()))
                    content = tempfile.TemporaryFile()  # noqa: SIM115
                else:
                    number = self.send(item)
        finally:
            content.close()
        return number

    def send(self, event: Event) -> int:
        """Returns the event's number."""
        number = self._journal.append(event)
        self._wake.set()
        return number

    def has_stored(self, number: int) -> bool:
        """Once it has, `commands` are from no earlier than that event."""
        return self._journal.acknowledged >= number

    def close(self, patience: float = PATIENCE_S) -> bool:
        """Wait until every event is stored. False if some are not."""
        self._deadline = time.monotonic() + patience
        self._wake.set()
        self._thread.join()
        return not self._journal

    def _begin(self) -> None:
        self._link.authorize(self._token)
        self._thread.start()

    def _ship(self) -> None:
        while self._deadline is None or (self._journal and time.monotonic() < self._deadline):
            if not self._journal:
                # An empty batch is sent all the same: commands come back in the replies.
                self._wake.wait(_POLL_S)
                self._wake.clear()
                time.sleep(_GAP_S)
            try:
                self._ship_a_batch()
            except Refused as refusal:
                self.stop_requested.set()
                _say(f"rlweb no longer takes this job's events: {refusal}")
                return
            except Exception as error:  # Without this thread, training would go on unrecorded.
                self._wait_after(error)

    def _ship_a_batch(self) -> None:
        lines = self._journal.pending(self._batch_bytes)
        if self._uploads:  # Events that were sent after a file wait for it.
            earlier = self._uploads[0].after_event - self._journal.acknowledged
            if earlier <= 0:
                self._upload_a_part()
                return
            lines = lines[:earlier]
        try:
            self._exchange(lines)
        except TooLarge as error:
            if not lines:
                raise
            if len(lines) > 1:
                self._batch_bytes = sum(map(len, lines)) // 2
            else:
                self._split(lines[0], error)

    def _upload_a_part(self) -> None:
        if time.monotonic() - self._polled_at > _POLL_S:  # A stop gets through a long upload.
            self._exchange([])
        if self._uploads[0].advance(self._link):
            self._uploads.popleft()

    def _exchange(self, lines: list[bytes]) -> None:
        first = self._journal.stored + 1
        body = b'{"first":%d,"events":[%b]}' % (first, b",".join(lines))
        receipt = self._link.post("", body, _receipt)
        self.commands, self._polled_at = receipt.commands, time.monotonic()
        if "stop" in receipt.commands:
            self.stop_requested.set()
        self._journal.acknowledge(receipt.stored)
        if lines and receipt.stored < first:
            raise NoAnswer(f"rlweb has {receipt.stored} events, and the job has only later ones.")
        self._last_fault = ""

    def _split(self, line: bytes, error: TooLarge) -> None:
        """If the event cannot be split, the job fails, and its run says why."""
        stored = self._journal.stored
        self._exchange([])
        if self._journal.stored > stored:  # It passed once before, and the receipt was lost.
            return
        if parts := splitting.halves(line):
            self._batch_bytes = min(self._batch_bytes, len(line) // 2)
            self._journal.replace_oldest(parts)
            return
        reason = f"The job cannot report. {error} Raise the limit of the proxy in front of rlweb."
        ended = Ended(state="failed", reason=reason).model_dump_json().encode()
        self._link.post("", b'{"first":%d,"events":[%b]}' % (stored + 1, ended), _receipt)
        raise Refused(reason)

    def _insist(
        self, path: str, message: Message, read: Callable[[requests.Response], T], patience: float
    ) -> T:
        body, deadline = message.model_dump_json().encode(), time.monotonic() + patience
        while True:
            try:
                return self._link.post(path, body, read)
            except NoAnswer as error:
                if time.monotonic() > deadline:
                    silence = f"No answer from {self._link.url} for {patience} seconds."
                    raise Refused(f"{silence} {error}") from error
                self._wait_after(error)

    def _wait_after(self, error: Exception) -> None:
        fault = str(error) if isinstance(error, NoAnswer) else repr(error)
        if fault != self._last_fault:
            self._last_fault = fault
            _say(f"Cannot report to {self._link.url}, and will keep trying. {fault}")
        time.sleep(_POLL_S)


def why_unreachable(url: str) -> str:
    """Makes a job's first request, with no ticket. Returns nothing if rlweb itself refuses it."""
    claim = Claim(submission_id="", ticket="", token=secrets.token_urlsafe(32))
    try:
        Link(url).post("/claim", claim.model_dump_json().encode(), _assignment)
    except NoAnswer as error:
        return str(error)
    except Refused as refusal:
        is_rlwebs = refusal.status == HTTPStatus.FORBIDDEN and "ticket" in str(refusal)
        return "" if is_rlwebs else f"It answered {refusal}"
    return "What answered is not rlweb."


def _say(text: str) -> None:
    """Past the job's own log, which is what cannot be sent."""
    with contextlib.suppress(OSError, ValueError):
        print(text, file=sys.__stderr__, flush=True)


def _assignment(reply: requests.Response) -> Assignment:
    return Assignment.model_validate_json(reply.content)


def _receipt(reply: requests.Response) -> Receipt:
    return Receipt.model_validate_json(reply.content)


def _run(reply: requests.Response) -> None:
    if not (isinstance(found := reply.json(), dict) and "run" in found):
        raise ValueError("It names no run.")


def _file(reply: requests.Response) -> bytes:
    if reply.headers.get("Content-Type") != "application/octet-stream":
        raise ValueError("It is no file.")
    return reply.content
