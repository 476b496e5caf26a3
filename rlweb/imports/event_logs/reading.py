"""Reads a folder of event files through TensorBoard's own loader."""

import json
import math
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trainer.conversion.results import BadTrial
from trainer.report.events import MAX_METRICS
from trainer.report.foreign import Entry

MAX_BYTES = 1024**3
MAX_POINTS = 2_000_000
_MADE_BY_ADD_HPARAMS = re.compile(r"\d{10}\.\d+")
"""torch's `add_hparams` writes to a subfolder, which it names after the time."""
_RECORD_FRAME_BYTES = 16
_CLEANRL_TABLE = "hyperparameters/text_summary"


class Point(NamedTuple):
    step: int
    tag: str
    value: float
    seconds: float
    """How long the log had been written to by then, less any time between two files."""


@dataclass(frozen=True)
class EventLog:
    """A folder that TensorBoard shows as one run."""

    folder: Entry
    names: tuple[str, ...]
    """Those of the folders from the top of the import down to this one."""

    @property
    def name(self) -> str:
        """Its path within the import, since `PPO_1` alone is the name of many runs."""
        return ("/".join(self.names[1:]) or self.names[0])[-120:] or "log"

    def is_own(self, subfolder: Entry) -> bool:
        return bool(_MADE_BY_ADD_HPARAMS.fullmatch(subfolder.name))

    def files(self) -> list[Entry]:
        """Returns its event files in the order of their names, which hold when each was begun."""
        own = [entry for entry in self.folder.iterdir() if entry.is_dir() and self.is_own(entry)]
        return [file for folder in (self.folder, *own) for file in event_files_in(folder)]


def event_files_in(folder: Entry) -> list[Entry]:
    files = (entry for entry in folder.iterdir() if "tfevents" in entry.name and entry.is_file())
    visible = (file for file in files if not file.name.startswith("."))
    # Files that one process begins within a second differ in a counter, and 10 comes after 9.
    return sorted(visible, key=lambda file: [part.zfill(20) for part in file.name.split(".")])


@dataclass
class Contents:
    points_by_file: list[list[Point]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    began_at: float = math.nan
    """The time of its first event. It tells this log from any other."""
    notes: list[str] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)
    count: int = 0


def read(log: EventLog) -> Contents:
    """Returns the log's numbers and settings. Raises BadTrial or OSError."""
    reader = _Reader()
    for file in log.files():
        reader.read(file)
    contents = reader.contents
    if reader.left_out:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in sorted(reader.left_out.items()))
        contents.notes.append(f"Only numbers are imported. These are left out: {kinds}.")
    if not contents.count:
        raise BadTrial(" ".join(["Its event files hold no numbers.", *contents.notes]))
    return contents


class _Reader:
    def __init__(self) -> None:
        self.contents = Contents()
        self.left_out: Counter[str] = Counter()
        self._plugins: dict[str, str] = {}
        self._bytes = 0
        self._latest = self._idle = 0.0

    def read(self, file: Entry) -> None:
        contents = self.contents
        contents.points_by_file.append([])
        for position, event in enumerate(self._events_in(file)):
            now = event.wall_time if math.isfinite(event.wall_time) else self._latest
            if math.isnan(contents.began_at):
                contents.began_at = self._latest = now
            if position == 0:
                self._idle += max(now - self._latest, 0)
            self._latest = max(self._latest, now)
            seconds = max(now - contents.began_at - self._idle, 0)
            for value in event.summary.value:
                self._take(value, event.step, seconds)

    def _events_in(self, file: Entry) -> Iterator[Any]:
        from google.protobuf.message import DecodeError
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event

        # The loader takes only a path, and the file may be in a zip.
        with tempfile.NamedTemporaryFile() as copy, file.open("rb") as source:
            shutil.copyfileobj(source, copy)
            copy.flush()
            size = unread = copy.tell()
            self._bytes += size
            if self._bytes > MAX_BYTES:
                raise BadTrial(f"Its event files are larger than {MAX_BYTES // 1024**3} GB.")
            for record in RawEventFileLoader(copy.name).Load():
                try:
                    yield Event.FromString(record)
                except DecodeError:
                    break
                unread -= len(record) + _RECORD_FRAME_BYTES
        if unread:  # The loader stops at the first bad record, and does not say so.
            self.contents.notes.append(
                f"{file.name} is cut short or damaged. "
                f"The last {unread:,} of its {size:,} bytes are left out."
            )

    def _take(self, value: Any, step: int, seconds: float) -> None:
        if value.HasField("simple_value"):  # Most are, and converting them takes most of the time.
            self._add(value.tag, step, value.simple_value, seconds)
            return
        from tensorboard.data_compat import migrate_value

        value = migrate_value(value)
        # Only a tag's first value has to name its plugin.
        plugin = self._plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
        if plugin == "hparams":
            self.contents.settings |= _hparams_in(value)
        elif value.tag == _CLEANRL_TABLE:
            self.contents.settings |= _settings_in_table(value)
        elif plugin == "scalars" and (number := _number_in(value)) is not None:
            self._add(value.tag, step, number, seconds)
        else:
            self.left_out[plugin or "unknown"] += 1

    def _add(self, tag: str, step: int, number: float, seconds: float) -> None:
        if not 0 <= step < 2**53:
            self.left_out["numbers at impossible steps"] += 1
            return
        contents = self.contents
        point = Point(step, sys.intern(tag.replace("\0", "")[:500] or "-"), number, seconds)
        contents.points_by_file[-1].append(point)
        contents.tags.add(point.tag)
        contents.count += 1
        if len(contents.tags) > MAX_METRICS:
            raise BadTrial(f"It has more than {MAX_METRICS:,} metrics.")
        if contents.count > MAX_POINTS:
            raise BadTrial(f"It has more than {MAX_POINTS:,} numbers.")


def _number_in(value: Any) -> float | None:
    from tensorboard.util.tensor_util import make_ndarray

    if value.tensor.tensor_shape.dim:
        return None
    try:
        return float(make_ndarray(value.tensor))
    except (TypeError, ValueError, KeyError):
        return None


def _hparams_in(value: Any) -> dict[str, Any]:
    from google.protobuf.message import DecodeError
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    try:
        data = HParamsPluginData.FromString(value.metadata.plugin_data.content)
    except DecodeError:
        return {}
    settings = {}
    for name, given in data.session_start_info.hparams.items():
        if (kind := given.WhichOneof("kind")) in ("number_value", "string_value", "bool_value"):
            setting = getattr(given, kind)
            is_whole = kind == "number_value" and setting.is_integer()
            settings[name] = int(setting) if is_whole else setting
    return dict(sorted(settings.items()))


def _settings_in_table(value: Any) -> dict[str, Any]:
    """Returns CleanRL's arguments, which it logs as a Markdown table below a header."""
    lines = b"".join(value.tensor.string_val).decode(errors="replace").splitlines()[2:]
    rows = (re.fullmatch(r"\|([^|]+)\|(.*)\|", line) for line in lines)
    return {row[1]: _typed(row[2]) for row in rows if row}


def _typed(text: str) -> Any:
    words = {"True": True, "False": False, "None": None}
    if re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?(e[-+]?\d{1,2})?", text):
        return json.loads(text)
    return words.get(text, text)
