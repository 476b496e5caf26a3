"""Ships a job's events from a background thread. Training never waits for the web server."""

import math
import secrets
import sys
import tempfile
import threading
import time
from http import HTTPStatus

import requests

from trainer.report.events import Assignment, Claim, Event, Receipt, Registration, Wanted
from trainer.report.journal import Journal

BATCH_BYTES = 1_000_000
CLAIM_PATIENCE_S = 300
"""How long a job waits for a server that it has never reached."""
PATIENCE_S = 24 * 3600
"""How long it waits for one that has gone away, to hand in its last events."""
UNCLAIMED = "rlweb did not hand out this job: "
"""Begins the last line of a job that cannot report, for the server to find in Ray's log."""
_POLL_S = 1.0
_GAP_S = 0.1
_NOT_NOW = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Refused(Exception):
    """The server will never take this request, so there is no point in sending it again."""


class Shipper:
    def __init__(self, url: str) -> None:
        self.stop_requested = threading.Event()
        self.commands: list[str] = []
        """Those of the latest receipt."""
        self._url = url.rstrip("/") + "/api/v1/ingest"
        self._token = secrets.token_urlsafe(32)
        self._session = requests.Session()
        self._session.trust_env = False  # A proxy meant for the internet cannot reach loopback.
        self._session.headers["Content-Type"] = "application/json"
        self._journal = Journal(tempfile.TemporaryFile())  # noqa: SIM115  (open until the job exits)
        self._wake = threading.Event()
        self._deadline: float | None = None
        self._thread = threading.Thread(target=self._ship, name="shipper", daemon=True)

    def claim(self, submission_id: str, ticket: str) -> Assignment:
        """Exchange the ticket for the job's assignment, and begin to ship."""
        claim = Claim(submission_id=submission_id, ticket=ticket, token=self._token)
        reply = self._insist("/claim", claim.model_dump_json().encode(), CLAIM_PATIENCE_S)
        self._session.headers["Authorization"] = f"Bearer {self._token}"
        self._thread.start()
        return Assignment.model_validate_json(reply)

    def register(self, users_token: str, **about: str) -> None:
        """In place of a claim, for a script that rlweb did not launch. It waits for the server."""
        body = Registration(token=self._token, **about).model_dump_json().encode()
        self._session.headers["Authorization"] = f"Bearer {users_token}"
        self._insist("/register", body, math.inf)
        self._session.headers["Authorization"] = f"Bearer {self._token}"
        self._thread.start()

    def fetch_checkpoint(self, pk: int | None = None) -> bytes:
        wanted = Wanted(checkpoint=pk).model_dump_json().encode()
        return self._insist("/checkpoint", wanted, PATIENCE_S)

    def fetch_buffer(self, offset: int) -> bytes:
        """Returns the next part of the replay buffer that the job starts with."""
        wanted = Wanted(buffer_offset=offset).model_dump_json().encode()
        return self._insist("/checkpoint", wanted, PATIENCE_S)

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

    def _ship(self) -> None:
        while self._deadline is None or (self._journal and time.monotonic() < self._deadline):
            if not self._journal:
                # An empty batch is sent all the same: commands come back in the replies.
                self._wake.wait(_POLL_S)
                self._wake.clear()
                time.sleep(_GAP_S)
            first, lines = self._journal.pending(BATCH_BYTES)
            try:
                reply = self._post("", b'{"first":%d,"events":[%b]}' % (first, b",".join(lines)))
            except Refused as refusal:
                print(f"rlweb no longer takes this job's events: {refusal}", file=sys.__stderr__)
                self.stop_requested.set()
                return
            if reply is None:
                time.sleep(_POLL_S)
                continue
            receipt = Receipt.model_validate_json(reply)
            self.commands = receipt.commands
            self._journal.acknowledge(receipt.stored)
            if "stop" in receipt.commands:
                self.stop_requested.set()

    def _insist(self, path: str, body: bytes, patience: float) -> bytes:
        deadline = time.monotonic() + patience
        while (reply := self._post(path, body)) is None:
            if time.monotonic() > deadline:
                raise Refused(f"No answer from {self._url} for {patience} seconds.")
            time.sleep(_POLL_S)
        return reply

    def _post(self, path: str, body: bytes) -> bytes | None:
        """None if it is worth trying again."""
        try:
            response = self._session.post(self._url + path, data=body, timeout=(5, 30))
        except requests.RequestException:
            return None
        if response.ok:
            return response.content
        status = response.status_code
        is_ours = "json" in response.headers.get("Content-Type", "")
        is_unrouted = status == HTTPStatus.NOT_FOUND and not is_ours  # By a proxy, as we restart.
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _NOT_NOW or is_unrouted:
            return None
        raise Refused(f"{status} {response.text[:500]}")
