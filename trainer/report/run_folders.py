"""The folder in which a script that rlweb did not launch keeps a run, until `syncing` sends it.

A header describes the run. Its events are lines of JSON that are only ever appended, so an event
has the same number in every copy of the folder. An event's file is named for that number.
"""

import hashlib
import math
import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from trainer.report import foreign, splitting
from trainer.report.calls import RunHeader
from trainer.report.events import CheckpointSaved, Ended, Event, SentFile
from trainer.report.files import FilePart, Outgoing

HEADER = "rlweb-run.json"
BEST_KEPT = 2
"""Of the checkpoints that wait to be sent, this many of the best are kept, besides the latest."""
_LINE_BYTES = 64_000
"""A longer event is split as it is written. To split it for a proxy would change the numbers."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.events = path / "events.jsonl"
        self.exit_mark = path / "exited"
        """Its process has exited in good order, and left it to `rlweb report` to end the run."""

    def header(self) -> RunHeader:
        return RunHeader.model_validate_json((self.path / HEADER).read_bytes())

    def lines(self, offset: int = 0) -> Iterator[bytes]:
        """Yields the whole lines from this offset on. The last may still be half written."""
        with suppress(FileNotFoundError), self.events.open("rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                yield line

    def file(self, number: int, *, is_checkpoint: bool = True) -> Path:
        return self.path / f"event-{number}.{'zip' if is_checkpoint else 'bin'}"

    def drop(self, number: int) -> None:
        """Removes a file, and leaves a mark that tells it from one that is yet to be copied."""
        self.file(number).with_suffix(".dropped").touch()
        for is_checkpoint in (True, False):
            self.file(number, is_checkpoint=is_checkpoint).unlink(missing_ok=True)

    def is_dropped(self, number: int) -> bool:
        return self.file(number).with_suffix(".dropped").exists()

    def end(self, ended: Ended) -> None:
        """Ends the run of a process that is gone, unless it has ended."""
        size, last = 0, b""
        for last in self.lines():
            size += len(last)
        if not last.startswith(b'{"kind":"ended"'):
            with self.events.open("ab") as file:
                file.truncate(size)
                file.write(ended.model_dump_json().encode() + b"\n")


class RunWriter:
    def __init__(self, parent: Path, *, name: str, algorithm: str, config: str, project: str):
        """Makes a folder for the run, in a parent that must exist."""
        header = RunHeader(
            key=secrets.token_hex(16),
            began_at=time.time(),
            name=name,
            algorithm=algorithm,
            config=config,
            project=project,
        )
        self.folder = RunFolder(parent / f"{time.strftime('%Y%m%d-%H%M%S')}-{header.key[:8]}")
        self.folder.path.mkdir()
        self.folder.events.touch()
        draft = self.folder.path / "draft"
        draft.write_text(header.model_dump_json(), encoding="utf-8")
        draft.rename(self.folder.path / HEADER)
        self._count = 0
        self._lock = threading.RLock()
        self._returns: dict[int, float] = {}
        """The mean return at each checkpoint that is kept, by the number of its event."""

    def append(self, event: Event) -> None:
        with self._lock:
            for line in _short_lines(event.model_dump_json().encode()):
                size = self.folder.events.stat().st_size
                try:
                    with self.folder.events.open("ab") as file:
                        file.write(line + b"\n")
                except BaseException:  # Half a line, as on a full disk, would spoil the next one.
                    os.truncate(self.folder.events, size)
                    raise
                self._count += 1

    def append_with_files(self, items: Iterable[Outgoing]) -> None:
        """Adds events, each with the file that `parts_of` has put before it, if any."""
        drafts = Path(tempfile.mkdtemp(prefix="draft-", dir=self.folder.path))
        draft = drafts / "file"
        try:
            for item in items:
                if isinstance(item, FilePart | SentFile):
                    with draft.open("ab") as file:
                        file.write(item.data if isinstance(item, FilePart) else b"")
                    continue
                with self._lock:
                    if draft.exists():
                        draft.replace(self.folder.file(self._count + 1, is_checkpoint=False))
                    self.append(item)
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def add_checkpoint(self, source: Path, iteration: int, mean_return: float) -> None:
        """Keeps a copy of RLlib's folder, since the script may remove it at any time."""
        with self._lock:
            number = self._count + 1
            archive = self.folder.file(number)
            try:
                foreign.pack(source, archive)
                name, size = f"checkpoint-{iteration:06d}.zip", archive.stat().st_size
                sent = SentFile(name=name, size=size, sha256=digest_of(archive))
                self.append(CheckpointSaved(file=sent))
            except BaseException:
                archive.unlink(missing_ok=True)
                raise
        ranked = sorted(self._returns, key=lambda earlier: (self._returns[earlier], earlier))
        for earlier in ranked[:-BEST_KEPT]:
            self.folder.drop(earlier)
            del self._returns[earlier]
        self._returns[number] = -math.inf if math.isnan(mean_return) else mean_return


def run_folders_in(root: Path) -> list[RunFolder]:
    """Returns the runs in a folder and below it. A folder's name begins with its time."""
    return [RunFolder(header.parent) for header in sorted(root.rglob(HEADER))]


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while data := file.read(2**20):
            digest.update(data)
    return digest.hexdigest()


def _short_lines(line: bytes) -> Iterator[bytes]:
    if len(line) > _LINE_BYTES and (halves := splitting.halves(line)):
        for half in halves:
            yield from _short_lines(half)
    else:
        yield line
