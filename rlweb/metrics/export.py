"""All of a run's metrics, a row per iteration, a block at a time."""

from collections.abc import Collection, Iterator

from rlweb.metrics.selectors import names_of, pieces_of
from rlweb.runs.models import Run
from rlweb.web.tables import Table

LEADING = {"iteration": int, "env_steps": int, "wall_time": float, "return_mean": float}
SUPERSEDED = "superseded"


def table_of(run: Run, *, superseded: bool = False, only: Collection[str] = ()) -> Table:
    """With `only`, the leading columns are followed by just those of these that it has logged."""
    names = names_of(run)
    if only:
        names = {pk: name for pk, name in names.items() if name in only or name in LEADING}
    first: dict[str, type] = LEADING | ({SUPERSEDED: int} if superseded else {})
    others = dict.fromkeys(sorted(set(names.values()) - set(first)), float)
    return Table(first | others, _batches(run, names, superseded))


def _batches(run: Run, names: dict[int, str], superseded: bool) -> Iterator[list[dict[str, float]]]:
    for piece in pieces_of(run, superseded=superseded):
        rows = [dict(zip(LEADING, axes, strict=False)) for axes in piece.axes.tolist()]
        if superseded:
            rows = [row | {SUPERSEDED: int(piece.is_superseded)} for row in rows]
        for metric_id in names.keys() & piece.columns.keys():  # A live run may have gained some.
            positions, values = piece.columns[metric_id]
            for position, value in zip(positions.tolist(), values.tolist(), strict=True):
                rows[position].setdefault(names[metric_id], value)
        yield rows
