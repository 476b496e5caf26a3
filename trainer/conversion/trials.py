"""Reads the trial folders that Tune leaves, on a disk or in a zip. No pickle is opened."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TextIO

from trainer.conversion import dumps
from trainer.report.events import MAX_METRICS, Iteration
from trainer.report.foreign import Entry
from trainer.report.names import current_name, iteration_from
from trainer.report.numbers import by_path
from trainer.spec import reading

RESULTS = ("result.json", "progress.csv")
MAX_LINE, MAX_DEPTH = 64 * 2**20, 12

_NOT_METRICS = re.compile(r"config(/|$)|(pid|done|trial_id|experiment_id|experiment_tag)$")
_SEPARATOR = re.compile(r'(?<=[\w"])[,;\t]')
"""A spreadsheet saves with its own."""
_AXES = (
    *("time_total_s", "timesteps_total", "num_env_steps_sampled", "num_env_steps_sampled_lifetime"),
    *("episode_reward_mean", "env_runners/episode_return_mean"),
)
_NO_RETURN = (
    "No result has a mean return under a name that RLlib has used, so return_mean is empty."
)


class BadTrial(Exception):
    pass


def trials_in(folder: Entry, depth: int = 0) -> Iterator["Trial"]:
    """In the order of their names. A folder that cannot be listed is a trial that fails."""
    try:
        is_trial = any((folder / name).is_file() for name in RESULTS)
        within = [] if is_trial else [each for each in folder.iterdir() if each.is_dir()]
    except OSError:
        is_trial, within = True, []
    if is_trial:
        yield Trial(folder)
    for each in sorted(within, key=lambda each: each.name) if depth < MAX_DEPTH else ():
        if not each.name.startswith((".", "__MACOSX")):
            yield from trials_in(each, depth + 1)


@dataclass
class Trial:
    folder: Entry
    notes: list[str] = field(default_factory=list)
    is_done: bool = False
    """Whether the last result that was read says so."""
    _damage: str = ""

    @property
    def has_failed(self) -> bool:
        """Once its results are read. Tune keeps error.txt even if it then recovers the trial."""
        return (self.folder / "error.txt").is_file() and not self.is_done

    @property
    def checkpoints(self) -> list[str]:
        names = (each.name for each in self.folder.iterdir())
        found = (name for name in names if re.fullmatch(r"checkpoint[-_]\d+", name))
        return sorted(found, key=lambda name: (len(name), name))

    def iterations(self) -> Iterator[Iteration]:
        """As they were written, so a restored trial's go back. Raises BadTrial or OSError."""
        latest, names, has_return = None, set[str](), False
        for name in (name for name in RESULTS if (self.folder / name).is_file()):
            with (self.folder / name).open("rb") as raw:
                text = io.TextIOWrapper(raw, "utf-8-sig", errors="replace", newline="")
                rows = self._json(text) if name == RESULTS[0] else self._no_totals(self._csv(text))
                for line, row in rows:
                    cells = dict(row)
                    self.is_done = bool(cells.get("done"))
                    logged = {k: each for k, each in cells.items() if not _NOT_METRICS.match(k)}
                    try:
                        latest = iteration_from(logged, latest)
                    except ValueError as error:
                        raise BadTrial(f"Line {line} of {name}: {error}") from None
                    has_return = has_return or "return_mean" in latest.metrics
                    names.update(logged)
                    if len(names) > MAX_METRICS:
                        raise BadTrial(f"{name} has more than {MAX_METRICS:,} metrics.")
                    yield latest
            if latest:
                if not has_return:
                    self.notes.append(_NO_RETURN)
                return
        raise BadTrial(self._damage or "It has no results: the trial never finished an iteration.")

    def _json(self, text: TextIO) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(_lines(text), start=1):
            try:
                result = json.loads(line) if line.strip() else None
            except (ValueError, RecursionError):
                if line.endswith(("\n", "\r")):
                    # As a kill and a restore leave it.
                    if not self._damage:
                        self._damage = f"Line {number} of result.json is not JSON."
                        self.notes.append(f"{self._damage} Such lines are left out.")
                    continue
                self.notes.append("The last line of result.json is cut short, and is left out.")
                return
            if isinstance(result, dict):
                yield number, by_path(result)
            elif line.strip():
                raise BadTrial(f"Line {number} of result.json is not a result.")

    def _csv(self, text: TextIO) -> Iterator[tuple[int, Any]]:
        csv.field_size_limit(MAX_LINE)
        top = list(itertools.islice(lines := _lines(text), 5))
        beside = _SEPARATOR.search("".join(top))
        reader = csv.reader(itertools.chain(top, lines), delimiter=beside[0] if beside else ",")
        rows = (row for row in reader if any(cell.strip() for cell in row))
        try:
            header = [name.strip()[:500] for name in next(rows, [])]
            if header and "training_iteration" not in header:
                raise BadTrial("The first line of progress.csv must name training_iteration.")
            for row in (row for row in rows if "training_iteration" not in row):
                if len(row) >= len(header):  # Early RLlib put keys that came later at the end.
                    yield reader.line_num, _cells(header, row, reader.line_num)
                    continue
                line = reader.line_num
                if next(rows, None):
                    raise BadTrial(f"Line {line} of progress.csv has fewer cells than its header.")
                self.notes.append("The last line of progress.csv is cut short, and is left out.")
        except csv.Error as error:
            raise BadTrial(f"Line {reader.line_num} of progress.csv: {error}.") from None

    def _no_totals(self, rows: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """A spreadsheet's sums are a last row whose iteration is out of step, and is their sum."""
        numbers: list[float] = []
        held = None
        for line, cells in rows:
            if held:
                yield held
            held = line, list(cells)
            numbers.append(dict(held[1]).get("training_iteration", 0))
        *earlier, last = numbers or [0]
        if len(earlier) > 2 and last == sum(earlier) and last != 2 * earlier[-1] - earlier[-2]:
            self.notes.append("The last line of progress.csv is a row of totals, and is left out.")
        elif held:
            yield held

    def dump(self) -> dumps.Dump:
        source = b""
        if (params := self.folder / "params.json").is_file():
            with params.open("rb") as file:
                source = file.read(reading.MAX_BYTES + 1)
        return dumps.read(source, self.folder.name, self.notes)


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise BadTrial(f"A line of its results has more than {MAX_LINE // 2**20} MB.")
        yield line


def _cells(header: list[str], row: list[str], line: int) -> Iterator[tuple[str, float]]:
    for name, cell in zip(header, row, strict=False):
        try:
            value = float({"True": "1", "False": "0"}.get(cell, cell))
        except ValueError:
            if cell.strip() and current_name(name) in _AXES:
                raise BadTrial(
                    f"Line {line} of progress.csv has {cell[:30]} under {name}: no plain number."
                ) from None
            if (
                re.fullmatch(r"\s*[-\u2212]?\d[\d.]*,\d[\d.,]*\s*", cell)
                and name != "experiment_tag"
            ):
                where = f"Line {line} of progress.csv has {cell[:30]} under {name}"
                raise BadTrial(f"{where}. Save its numbers with no commas.") from None
        else:
            yield from [(name, value)] * bool(name)
