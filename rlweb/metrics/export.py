"""All of a run's metrics, a row per iteration, streamed a block at a time."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rlweb.metrics.selectors import names_of, pieces_of
from rlweb.runs.models import Run
from rlweb.web.rest import finite

LEADING = ("iteration", "env_steps", "wall_time", "return_mean")
SUPERSEDED = "superseded"


def _rows(run: Run, names: dict[int, str], superseded: bool) -> Iterator[dict[str, float]]:
    for piece in pieces_of(run, names, superseded=superseded):
        rows = [dict(zip(LEADING, axes, strict=False)) for axes in piece.axes.tolist()]
        if superseded:
            rows = [row | {SUPERSEDED: int(piece.is_superseded)} for row in rows]
        for metric_id, (positions, values) in piece.columns.items():
            for position, value in zip(positions.tolist(), values.tolist(), strict=True):
                rows[position].setdefault(names[metric_id], value)
        yield from rows


def _columns(names: dict[int, str], superseded: bool) -> list[str]:
    first = [*LEADING, *[SUPERSEDED] * superseded]
    return [*first, *sorted(set(names.values()) - set(first))]


def as_csv(run: Run, superseded: bool = False) -> Iterator[str]:
    """A missing value is an empty cell. NaN and infinity are `nan`, `inf` and `-inf`."""
    names = names_of(run)
    columns = _columns(names, superseded)
    # A spreadsheet would run a cell that begins like this as a formula.
    yield _csv_line([f"'{name}" if name[0] in "=+-@\t\r" else name for name in columns])
    for row in _rows(run, names, superseded):
        yield _csv_line([row.get(name, "") for name in columns])


def _csv_line(cells: list[str] | list[float | str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()


def as_json_lines(run: Run, superseded: bool = False) -> Iterator[str]:
    """A missing value has no key. NaN and infinity are null."""
    names = names_of(run)
    columns = _columns(names, superseded)
    for row in _rows(run, names, superseded):
        yield json.dumps({name: finite(row[name]) for name in columns if name in row}) + "\n"


@dataclass(frozen=True)
class Format:
    content_type: str
    lines: Callable[[Run, bool], Iterator[str]]


FORMATS = {
    "csv": Format("text/csv; charset=utf-8", as_csv),
    "jsonl": Format("application/jsonl", as_json_lines),
}
