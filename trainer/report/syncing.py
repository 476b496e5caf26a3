"""Sends run folders to rlweb: while a script writes them, or later, and from any copy.

Only rlweb counts what it has stored, so a folder may be read-only, and may be sent many times.
"""

import json
import math
import secrets
import shlex
import shutil
import sys
import tempfile
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

from trainer.report.calls import Registration
from trainer.report.events import Log, SentFile
from trainer.report.link import Link, NoAnswer, Refused, TooLarge
from trainer.report.run_folders import RunFolder, digest_of, run_folders_in
from trainer.report.shipper import BATCH_BYTES, batch_of, parse_receipt, parse_registered
from trainer.report.uploads import Upload

PATIENCE_S = 30
"""Once nothing more is written, the sending is given up if it has only failed for this long."""
_POLL_S = 0.5
_CALL_IN_EVERY_S = 30
"""While its script lives, a run with nothing to send says so this often."""
_DROPPED = Log(text="A checkpoint was not sent: later and better ones had taken its place.\n")
_GONE = Log(text="A file could not be sent again: it was removed once rlweb had stored it.\n")


class NotWhole(Exception):
    """A file of the folder is missing or half written. It may still be on its way."""


class RunSender:
    """Sends one folder, a request at a time."""

    def __init__(self, folder: RunFolder, url: str, user_token: str, project: str) -> None:
        self.folder = folder
        self.run: int | None = None
        self.added = 0
        """The number of events that rlweb did not have."""
        self.is_sent = False
        self.problem: Exception | None = None
        """What the latest request raised."""
        self._user_token, self._project = user_token, project
        self._link = Link(url)
        self._stored = self._lines_read = self._offset = self._uploaded = 0
        self._batch_bytes = BATCH_BYTES
        self._upload: Upload | None = None
        self._posted_at = time.monotonic()
        self._has_ended = False

    def advance(self, *, is_live: bool) -> bool:
        """Makes the next request, and returns False if there was nothing to send.

        A live folder is this script's own, so each file is removed once it is stored.
        """
        if self.run is None:
            self._register()
        elif self._upload:
            if self._upload.advance(self._link):
                self._upload, self._uploaded = None, self._stored + 1
        elif lines := self._next_lines():
            self._post(lines)
            if is_live and 0 < self._uploaded <= self._stored:
                self.folder.drop(self._uploaded)
                self._uploaded = 0
        elif not self._upload:
            is_quiet = time.monotonic() - self._posted_at > _CALL_IN_EVERY_S
            if is_live and is_quiet and not self._has_ended:
                self._post([])
            return False
        return True

    def _register(self) -> None:
        try:
            header = self.folder.header()
        except ValueError:
            raise NotWhole("Its header is not whole, or is of another version.") from None
        token = secrets.token_urlsafe(32)
        about = header.model_copy(update={"project": self._project or header.project}).model_dump()
        body = Registration(token=token, **about).model_dump_json().encode()
        self._link.authorize(self._user_token)
        registered = self._link.post("/register", body, parse_registered)
        self._link.authorize(token)
        self.run, self._stored = registered.run, registered.stored

    def _next_lines(self) -> list[bytes]:
        """Returns the next batch. If an event with a file comes first, it begins that upload."""
        batch: list[bytes] = []
        room = self._batch_bytes
        for number, line in enumerate(self.folder.lines(self._offset), self._lines_read + 1):
            if number <= self._stored:
                self._lines_read, self._offset = number, self._offset + len(line)
                continue
            room -= len(line)
            event = _parsed(line)
            has_file = event.get("file") is not None and number != self._uploaded
            if batch and (room < 0 or has_file or not event):
                break
            if not event:
                raise NotWhole(f"Line {number} of {self.folder.events.name} is damaged.")
            if has_file:
                is_checkpoint = event["kind"] == "checkpoint"
                path = self.folder.file(number, is_checkpoint=is_checkpoint)
                if path.exists() or not self.folder.is_dropped(number):
                    self._begin_upload(number, path, SentFile.model_validate(event["file"]))
                    break
                line = (_DROPPED if is_checkpoint else _GONE).model_dump_json().encode()
            self._has_ended = self._has_ended or event["kind"] == "ended"
            batch.append(line)
        return batch

    def _begin_upload(self, number: int, path: Path, sent: SentFile) -> None:
        if not path.exists() or path.stat().st_size != sent.size or digest_of(path) != sent.sha256:
            raise NotWhole(f"{path.name} is missing or not whole. What follows it waits for it.")
        self._upload = Upload(sent, path.open("rb"), number - 1)

    def _post(self, lines: list[bytes]) -> None:
        try:
            receipt = self._link.post("", batch_of(self._stored + 1, lines), parse_receipt)
        except TooLarge as error:
            if len(lines) < 2:
                raise Refused(f"{error} Raise the limit of the proxy in front of rlweb.") from None
            self._batch_bytes = sum(map(len, lines)) // 2
            return
        if receipt.stored < self._stored:  # The server was restored from a backup.
            self._lines_read = self._offset = self._uploaded = 0
        self.added += max(receipt.stored - self._stored, 0)
        self._stored, self._posted_at = receipt.stored, time.monotonic()


class Sync:
    """Sends the runs under a folder by turns, so that one run's trouble holds back no other."""

    def __init__(self, root: Path, url: str, token: str, project: str = "") -> None:
        self.senders: dict[Path, RunSender] = {}
        self._root, self._url, self._token, self._project = root, url, token, project
        self._failing_since = math.inf
        self._said: set[str] = set()

    def send(self, written: threading.Event | None = None) -> bool:
        """Returns whether all was sent. It gives up once rlweb has been away for too long.

        With `written`, it follows a live script's folder until that event is set.
        """
        while True:
            is_last = written is None or written.is_set()
            self._find_runs()
            senders = self.senders.values()
            waiting = deque(one for one in senders if not isinstance(one.problem, Refused))
            look_again_at, is_idle = time.monotonic() + _POLL_S, True
            while waiting:
                sender = waiting.popleft()
                if self._advance(sender, is_live=written is not None):
                    is_idle = False
                    if is_last or time.monotonic() < look_again_at:
                        waiting.append(sender)
                if isinstance(sender.problem, NoAnswer) and self._is_out_of_patience(written):
                    return False
            if is_last and not any(isinstance(sender.problem, NoAnswer) for sender in senders):
                return all(sender.is_sent for sender in senders)
            if is_idle:
                time.sleep(_POLL_S)

    def _is_out_of_patience(self, written: threading.Event | None) -> bool:
        is_written = written is None or written.is_set()
        return is_written and time.monotonic() - self._failing_since > PATIENCE_S

    def _find_runs(self) -> None:
        for folder in run_folders_in(self._root):
            if folder.path not in self.senders:
                self.senders[folder.path] = RunSender(folder, self._url, self._token, self._project)

    def _advance(self, sender: RunSender, *, is_live: bool) -> bool:
        """Returns whether the run has more to send at once."""
        asked_at = time.monotonic()
        try:
            has_more = sender.advance(is_live=is_live)
        except (NoAnswer, Refused, NotWhole, OSError, ValueError) as error:
            sender.problem, sender.is_sent = error, False
            if isinstance(error, NoAnswer):
                self._failing_since = min(self._failing_since, asked_at)
                self._say_once(
                    f"Cannot report to {self._url}, and will keep trying. {error} "
                    f"The results wait in {self._root}."
                )
            elif is_live and isinstance(error, Refused):
                self._say_once(f"rlweb will not take this run, which trains on. {error.reason}")
            return False
        if has_more or isinstance(sender.problem, NoAnswer):
            self._failing_since = math.inf
        sender.problem, sender.is_sent = None, not has_more
        if is_live and sender.run:
            self._say_once(f"rlweb: run {sender.run}, {self._url.rstrip('/')}/runs/{sender.run}")
        return has_more

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print(text, file=sys.stderr, flush=True)


class LiveSync:
    """Sends a new folder from a thread, while a script writes its runs there."""

    def __init__(self, url: str, token: str) -> None:
        parent = Path.home() / ".local/state/rlweb"  # It outlives a Slurm job, as /tmp may not.
        parent.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="unsent-", dir=parent))
        self._written, self._is_sent = threading.Event(), False
        sync = Sync(self.folder, url, token)
        self._thread = threading.Thread(target=self._send, args=[sync], name="sync", daemon=True)
        self._thread.start()

    def _send(self, sync: Sync) -> None:
        self._is_sent = sync.send(self._written)

    def finish(self) -> None:
        """Waits for as long as the sending advances. If anything is left, it says where."""
        self._written.set()
        try:
            self._thread.join()
        finally:
            if self._is_sent:
                shutil.rmtree(self.folder, ignore_errors=True)
            else:
                command = f"rlweb sync {shlex.quote(str(self.folder))}"
                print(f"rlweb lacks some results. To send them, use: {command}", file=sys.stderr)


def _parsed(line: bytes) -> dict[str, Any]:
    """Returns the event on a line, or an empty dict if there is none. rlweb checks its fields."""
    try:
        event = json.loads(line)
    except ValueError:
        return {}
    if not isinstance(event, dict) or "kind" not in event:
        return {}
    return event
