"""Sends the files that the user's code writes to rlweb, from a thread of the job's driver."""

import hashlib
import os
import re
import secrets
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

from trainer.outputs import announcing, folders
from trainer.outputs.announcing import Place
from trainer.outputs.folders import Entry
from trainer.outputs.nodes import Nodes
from trainer.report.events import SentFile
from trainer.report.link import Link, NoAnswer, Refused, TooLarge
from trainer.report.outputs import (
    FILES_PER_BATCH,
    MAX_PATH,
    Fault,
    OutputBatch,
    OutputFile,
    OutputReceipt,
)
from trainer.report.shipper import PATIENCE_S
from trainer.report.uploads import Upload

Result = TypeVar("Result")

SWEEP_S = 2.0
_SCAN_SHARE = 0.02
"""The most of a job's time that goes to looking for files."""
_RESEND_S = 5.0
_RESEND_BYTES_PER_S = 100_000
"""A file that keeps changing is sent whole each time, so a large one is sent less often."""
_SECRET = re.compile(r"(.*/)?(\.env(\.[^/]*)?|\.netrc|\.git-credentials|\.(ssh|aws)/.*)")
_ODD = re.compile(r"[\x00-\x1f\x7f\\\udc80-\udcff]")


@dataclass
class _Watched:
    place: Place
    seen: set[str] = field(default_factory=set)
    """The paths of the last scan. A file that is gone by the next one is never sent."""
    settled: dict[str, Entry] = field(default_factory=dict)
    """By path, the version that rlweb has stored or turned down."""
    due_at: dict[str, float] = field(default_factory=dict)
    logdirs: dict[str, str] = field(default_factory=dict)


class Keeper:
    """Create it before the user's code runs, and call `finish` once that has ended."""

    def __init__(self, folder: Path, url: str, token: str, *, is_script: bool = False) -> None:
        self._job = folders.job_of(folder)
        self._is_script = is_script
        self._link = Link(url)
        self._link.authorize(token)
        self._nodes = Nodes()
        home = announcing.settle(folder)
        self._watched = {home.identity: _Watched(home)}
        self._said: set[str] = set()
        self._scan_s = 0.0
        self._deadline = float("inf")
        self._is_ending = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="files", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self, patience: float = PATIENCE_S) -> None:
        """Sends all that is left. It waits up to `patience` seconds for a server that is away."""
        self._deadline = time.monotonic() + patience
        self._is_ending.set()
        self._thread.join()

    def _keep(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._is_ending.wait(min(max(SWEEP_S, self._scan_s / _SCAN_SHARE), 60))
            try:
                self.sweep(is_last=is_last)
            except Refused as refusal:
                print(f"rlweb no longer takes this job's files: {refusal.reason}")
                return

    def sweep(self, *, is_last: bool = False) -> None:
        """Sends what is due in each folder. The last sweep sends all that has changed."""
        try:
            for place in announcing.announced(self._job):
                self._watched.setdefault(place.identity, _Watched(place)).place = place
        except Exception as error:  # Ray's own errors here have no common base.
            self._say_once("rlweb cannot ask Ray for this job's other folders.", error)
        self._scan_s = 0
        for watched in list(self._watched.values()):
            try:
                self._sweep_folder(watched, is_last=is_last)
            except Refused:
                raise
            except Exception as error:  # A lost node or a full disk must not cost other folders.
                self._say_once(f"rlweb cannot keep newer files from {watched.place.host}.", error)

    def _say_once(self, line: str, error: Exception) -> None:
        if line not in self._said:
            self._said.add(line)
            print(line, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")

    def _sweep_folder(self, watched: _Watched, *, is_last: bool) -> None:
        began = time.monotonic()
        entries = self._nodes.call(
            watched.place, folders.scan, skips_checkpoints=self._is_script, is_last=is_last
        )
        if watched.seen or not watched.place.node:  # The first call to a node starts its actor.
            self._scan_s += time.monotonic() - began
        changed = [entry for entry in entries if watched.settled.get(entry.path) != entry]
        due = [
            entry
            for entry in changed
            if is_last or (entry.path in watched.seen and watched.due_at.get(entry.path, 0) < began)
        ]
        watched.seen = {entry.path for entry in entries}
        for start in range(0, len(due), FILES_PER_BATCH):
            self._send(watched, due[start : start + FILES_PER_BATCH])

    def _send(self, watched: _Watched, entries: list[Entry]) -> None:
        wanted = self._post([_described(watched, entry) for entry in entries])
        for position, entry in enumerate(entries):
            if position not in wanted:
                _settle(watched, entry)
        uploaded: dict[Entry, OutputFile] = {}
        began = time.monotonic()
        for position in wanted:
            uploaded |= self._upload(watched, entries[position])
            if position == wanted[-1] or time.monotonic() - began > SWEEP_S:
                self._post(list(uploaded.values()))
                for entry in uploaded:
                    _settle(watched, entry)
                uploaded, began = {}, time.monotonic()

    def _upload(self, watched: _Watched, entry: Entry) -> dict[Entry, OutputFile]:
        """Returns the version that was sent, or nothing if the file has gone meanwhile."""
        with tempfile.TemporaryFile() as copy:
            try:
                entry, sent = self._copy(watched.place, entry.path, copy)
            except FileNotFoundError:
                return {}
            except OSError:
                return {entry: _described(watched, entry, fault="unreadable")}
            upload = Upload(sent, copy, after_event=0)
            while not self._patiently(lambda: upload.advance(self._link)):
                pass
        return {entry: _described(watched, entry, file=sent)}

    def _copy(self, place: Place, path: str, copy: IO[bytes]) -> tuple[Entry, SentFile]:
        """Copies as much as the file holds when this begins, however it grows meanwhile."""
        digest = hashlib.sha256()
        entry, part = self._nodes.call(place, folders.read, path, 0)
        while True:
            part = part[: entry.size - copy.tell()]
            digest.update(part)
            copy.write(part)
            if copy.tell() == entry.size:
                name = f"file-{secrets.token_hex(12)}.bin"
                return entry, SentFile(name=name, size=entry.size, sha256=digest.hexdigest())
            now, part = self._nodes.call(place, folders.read, path, copy.tell())
            if not part or now.inode != entry.inode:  # The next sweep finds what took its place.
                raise FileNotFoundError(path)

    def _post(self, files: list[OutputFile]) -> list[int]:
        """Returns the positions of the files that rlweb wants."""
        body = OutputBatch(files=files).model_dump_json(exclude_defaults=True).encode()

        def post() -> list[int]:
            try:
                return self._link.post(
                    "/outputs", body, lambda reply: OutputReceipt.model_validate_json(reply.content)
                ).wanted
            except TooLarge as error:
                if (half := len(files) // 2) == 0:
                    raise Refused(str(error)) from None
                return [*self._post(files[:half]), *(half + at for at in self._post(files[half:]))]

        return self._patiently(post)

    def _patiently(self, request: Callable[[], Result]) -> Result:
        """Repeats a request while rlweb is away, and says so once that holds up the job's end."""
        while True:
            try:
                return request()
            except NoAnswer as error:
                if time.monotonic() > self._deadline:
                    raise Refused(str(error)) from None
                if self._is_ending.is_set():
                    self._say_once(f"The job waits to send its files to {self._link.url}.", error)
                time.sleep(1)


def _settle(watched: _Watched, entry: Entry) -> None:
    watched.settled[entry.path] = entry
    watched.due_at[entry.path] = time.monotonic() + max(_RESEND_S, entry.size / _RESEND_BYTES_PER_S)


def _described(
    watched: _Watched, entry: Entry, fault: Fault = "", file: SentFile | None = None
) -> OutputFile:
    place, path = watched.place, _listed_path(watched, entry.path)
    if _SECRET.fullmatch(path):
        fault = "secret"
    if len(path) > MAX_PATH:
        path, fault = f"{path[: MAX_PATH - 1]}…", "long"
    return OutputFile(
        folder=place.identity,
        node=place.host[:100],
        owner=place.owner,
        path=path,
        size=entry.size,
        modified_ns=entry.modified_ns,
        fault=fault if entry.is_regular else "special",
        file=file,
    )


def _listed_path(watched: _Watched, path: str) -> str:
    """Returns the path as text that any system takes. A byte that is not is written as `%0A`."""
    if path.startswith(f"{folders.LOGDIRS}/"):
        name, _, rest = path.removeprefix(f"{folders.LOGDIRS}/").partition("/")
        count = len(watched.logdirs)
        logdir = watched.logdirs.setdefault(name, f"logdir-{count + 1}" if count else "logdir")
        path = f"{logdir}/{rest or name}"
    return _ODD.sub(lambda odd: f"%{os.fsencode(odd[0])[0]:02X}", watched.place.prefix + path)
