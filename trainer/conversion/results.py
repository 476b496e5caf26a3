"""Reads the numbers in a trial's result.json, or in its progress.csv as a spreadsheet saved it."""

import csv
import enum
import itertools
import json
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from trainer.report.foreign import Entry
from trainer.report.metric_names import REQUIRED_KEYS, current_name
from trainer.report.numbers import flatten_numbers

MAX_LINE = 64 * 2**20
ITERATION = "training_iteration"
_MAX_LINES_ABOVE_HEADER = 20
_NOT_METRICS = re.compile(
    r"config(/|$)|(pid|trial_id|experiment_id|experiment_tag|date|hostname|node_ip)$"
)
_ONE_PER_LINE = "Each line must hold one whole result, as Tune writes them."
_MISSING = {"", "null", "none", "na", "n/a", "#n/a", "-"}
_WORDS = {"true": 1.0, "false": 0.0}
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"})


class BadTrial(Exception):
    pass


class NoResults(BadTrial):
    """A file holds no result, so the trial's other file may be tried."""


@dataclass(frozen=True)
class Row:
    line: int
    numbers: dict[str, float]
    texts: dict[str, str]
    """The values that are neither numbers nor missing."""
    trial_id: str = ""
    config: dict[str, Any] = field(default_factory=dict)


def _lines(file: Entry) -> Generator[str, None, None]:
    with file.open("r", encoding="utf-8-sig", errors="replace", newline="") as text:
        while line := text.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise BadTrial(f"A line of its results has more than {MAX_LINE // 2**20} MB.")
            yield line


def is_needed(name: str) -> bool:
    """Returns whether one of rlweb's own metrics or axes comes from the value of this name."""
    return current_name(name) in REQUIRED_KEYS


def json_rows(file: Entry, notes: list[str]) -> Iterator[Row]:
    """Yields each line of a result.json. Raises BadTrial."""
    damage, has_rows = "", False
    for number, line in enumerate(_lines(file), start=1):
        try:
            result = json.loads(line) if line.strip() else None
        except (ValueError, RecursionError):
            if not line.endswith(("\n", "\r")):
                notes.append("The last line of result.json is cut short, and is left out.")
            elif not damage:  # As a kill and a restore leave it.
                damage = f"Line {number} of result.json is not JSON."
                notes.append(f"{damage} Such lines are left out.")
            continue
        if isinstance(result, dict):
            has_rows = True
            yield _json_row(number, result)
        elif line.strip():
            raise BadTrial(f"Line {number} of result.json is not a result. {_ONE_PER_LINE}")
    if damage and not has_rows:
        raise NoResults(f"{damage} {_ONE_PER_LINE}")


def _json_row(line: int, result: dict[str, Any]) -> Row:
    numbers = {
        name: value for name, value in flatten_numbers(result) if not _NOT_METRICS.match(name)
    }
    texts = {}
    for name, value in _not_numbers(result):
        text = str(value)[:100].strip().translate(_TYPOGRAPHY)
        if _NOT_METRICS.match(name) or text.lower() in _MISSING:
            continue
        try:
            numbers[name[:500]] = float(text)
        except ValueError:
            texts[name] = text
    config = result.get("config")
    trial_id = str(result.get("trial_id") or "")
    return Row(line, numbers, texts, trial_id, config if isinstance(config, dict) else {})


def _not_numbers(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and key != "config":
            yield from _not_numbers(value, f"{prefix}{key}/")
        elif isinstance(value, str | list):
            yield f"{prefix}{key}", value


class Mark(enum.Enum):
    """A decimal mark."""

    POINT = "."
    COMMA = ","

    def read(self, cell: str) -> float | None:
        """Returns the number that the cell holds if this is its decimal mark."""
        if not _WRITTEN_WITH[self].fullmatch(cell):
            return None
        return float(re.sub(rf"[^-+\deE{self.value}]", "", cell).replace(",", "."))


def _number_pattern(mark: str, thousands_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{thousands_mark}\s'\u2019]\d{{3}})+"
    return re.compile(rf"[-+]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


_TOTAL = re.compile(r"(?i)(grand )?(total|sum)s?:?")
_WRITTEN_WITH = {Mark.POINT: _number_pattern(".", ","), Mark.COMMA: _number_pattern(",", ".")}


def _possible_numbers(cell: str) -> dict[Mark, float]:
    """Returns the cell's number under each decimal mark that makes it one: 1,234 has two."""
    return {mark: number for mark in Mark if (number := mark.read(cell)) is not None}


def csv_rows(file: Entry, notes: list[str]) -> Iterator[Row]:
    """Yields each row of a progress.csv. Raises BadTrial."""
    marks = _decimal_marks(file)
    rows = (_csv_row(line, cells, marks) for line, cells in _records(file, notes))
    return _without_totals(rows, notes)


def _decimal_marks(file: Entry) -> set[Mark]:
    """Returns the marks that some cell is sure to have, as 0,5 is and 1,234 is not."""
    marks: set[Mark] = set()
    for _, cells in _records(file, []):
        for name, cell in cells.items():
            # Once a point has been seen, only a cell with a comma can tell more.
            is_informative = "," in cell or ("." in cell and Mark.POINT not in marks)
            if (
                is_informative
                and not _NOT_METRICS.match(name)
                and len(numbers := _possible_numbers(cell)) == 1
            ):
                marks.update(numbers)
    return marks


def _csv_row(line: int, cells: dict[str, str], marks: set[Mark]) -> Row:
    row = Row(line, {}, {}, cells.get("trial_id", ""))
    for name, cell in cells.items():
        if not name or _NOT_METRICS.match(name) or cell.lower() in _MISSING:
            continue
        try:
            number = _number(cell, marks)
        except ValueError as error:
            where = f"Line {line} of progress.csv has {cell[:30]} under {name}"
            raise BadTrial(f"{where}: {error}.") from None
        if number is None:
            row.texts[name] = cell
        else:
            row.numbers[name] = number
    return row


def _number(cell: str, marks: set[Mark]) -> float | None:
    """Returns None for text. Raises ValueError if the cell could be either of two numbers."""
    if Mark.COMMA not in marks or "." not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    numbers = _possible_numbers(cell)
    if len(set(numbers.values())) < 2:
        return next(iter(numbers.values()), _WORDS.get(cell.lower()))
    if len(marks) == 1:
        return numbers[next(iter(marks))]
    both = " or ".join(f"{number:.15g}" for number in sorted(numbers.values()))
    raise ValueError(f"it could be {both}. Save the file with no marks between thousands")


def _records(file: Entry, notes: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row's line number, and its cells by their columns' names."""
    csv.field_size_limit(MAX_LINE)
    with closing(_lines(file)) as lines:
        above, first, separator = _find_header(lines)
        reader = csv.reader(itertools.chain([first], lines), delimiter=separator)
        stripped = ([cell.strip().translate(_TYPOGRAPHY) for cell in row] for row in reader)
        rows = filter(any, stripped)
        try:
            written = next(rows)
            header = _column_names(written)
            for row in (row for row in rows if written[header.index(ITERATION)] not in row):
                line = above + reader.line_num
                if len(row) >= len(header):  # Early RLlib put keys that came later at the end.
                    yield line, dict(zip(header, row, strict=False))
                elif next(rows, None):
                    raise BadTrial(f"Line {line} of progress.csv has fewer cells than its header.")
                else:
                    notes.append("The last line of progress.csv is cut short, and is left out.")
        except csv.Error as error:
            raise BadTrial(f"Line {above + reader.line_num} of progress.csv: {error}.") from None


def _find_header(lines: Iterator[str]) -> tuple[int, str, str]:
    """Returns how many lines, such as a title, precede the header; that line; and its separator."""
    separators, is_empty = ",;\t|", True
    for above, line in enumerate(itertools.islice(lines, _MAX_LINES_ABOVE_HEADER + 1)):
        is_empty = is_empty and not line.strip()
        if stated := re.match(r'(?i)"?sep=([^"\r\n])', line):
            separators = stated[1]
        for separator in sorted(separators, key=line.count, reverse=True):
            if ITERATION in _column_names(next(csv.reader([line], delimiter=separator), [])):
                return above, line, separator
    if is_empty:
        raise NoResults
    raise BadTrial(f"The header of progress.csv must name {ITERATION}, and be UTF-8 text.")


def _column_names(cells: Iterable[str]) -> list[str]:
    """Returns the names in a header, with RLlib's own in lower case.

    A user's keep their case, unless the whole header was rewritten.
    """
    names = [cell.strip()[:500] for cell in cells]
    if ITERATION not in names:
        return [name.lower().replace(" ", "_") for name in names]
    return [name.lower() if is_needed(name.lower()) else name for name in names]


def _without_totals(rows: Iterable[Row], notes: list[str]) -> Iterator[Row]:
    """Yields the rows, but for a last one that holds a spreadsheet's totals.

    That row says so, or its iteration is the sum of the others'.
    """
    iterations: list[float] = []
    previous = None
    for row in rows:
        if previous:
            yield previous
        previous = row
        iterations.append(row.numbers.get(ITERATION, 0))
    *earlier, last = iterations or [0]
    is_labelled = previous and any(_TOTAL.fullmatch(text) for text in previous.texts.values())
    if is_labelled or (
        len(earlier) > 2 and last == sum(earlier) and last != 2 * earlier[-1] - earlier[-2]
    ):
        notes.append("The last line of progress.csv is a row of totals, and is left out.")
    elif previous:
        yield previous
