"""Reads points, joining packed blocks and loose rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rlweb.metrics.models import AXES, IDS, POSITIONS, VALUES, Chunk, Row
from rlweb.runs.models import Job, Run

Series = dict[str, tuple[np.ndarray, ...]]


@dataclass(frozen=True)
class Piece:
    """Consecutive iterations. Each metric that has points in them has positions and values."""

    axes: np.ndarray
    columns: dict[int, tuple[np.ndarray, np.ndarray]]
    is_superseded: bool = False

    def split(self, iteration: int) -> tuple["Piece", "Piece"]:
        """Up to that iteration, and past it."""
        kept = int(np.searchsorted(self.axes["iteration"], iteration, side="right"))
        before = {key: (at[at < kept], y[at < kept]) for key, (at, y) in self.columns.items()}
        after = {
            key: (at[at >= kept] - kept, y[at >= kept]) for key, (at, y) in self.columns.items()
        }
        return Piece(self.axes[:kept], before), Piece(self.axes[kept:], after, is_superseded=True)


def names_of(run: Run) -> dict[int, str]:
    return dict(run.metrics.values_list("pk", "name"))


def pieces_of(
    run: Run, metric_ids: Collection[int], *, superseded: bool = False
) -> Iterator[Piece]:
    """As they were reported, a block at a time. What is superseded comes only if asked for."""
    for job in run.training_jobs:
        for piece in _pieces_of_job(job, metric_ids):
            if job.superseded_after is None:
                yield piece
            else:
                yield from piece.split(job.superseded_after)[: 1 + superseded]


def _pieces_of_job(job: Job, metric_ids: Collection[int], most_blocks: int = 0) -> Iterator[Piece]:
    # Rows are read before blocks. If they are packed in between, they are then seen twice rather
    # than never, and the second sight is dropped below.
    rows = list(Row.objects.filter(job=job).order_by("iteration"))
    packed_through = -1
    blocks = job.blocks.order_by("pk")
    if most_blocks:
        every = list(blocks.values_list("pk", flat=True))
        blocks = blocks.filter(pk__in=every[:: -(len(every) // most_blocks + 1)])
    for block_id, packed_axes in blocks.values_list("pk", "axes"):
        axes = np.frombuffer(packed_axes, AXES)
        chunks = Chunk.objects.filter(block=block_id, metric__in=metric_ids)
        columns = {
            metric_id: (
                np.arange(len(axes)) if at is None else np.frombuffer(at, POSITIONS),
                np.frombuffer(values, VALUES),
            )
            for metric_id, at, values in chunks.values_list("metric", "positions", "values")
        }
        packed_through = axes["iteration"][-1]
        yield Piece(axes, columns)
    if rows := [row for row in rows if row.iteration > packed_through]:
        yield piece_from(rows, metric_ids)


def piece_from(rows: list[Row], metric_ids: Collection[int] | None = None) -> Piece:
    """With every metric in the rows, unless some are asked for."""
    axes = np.array([(row.iteration, row.env_steps, row.wall_time) for row in rows], AXES)
    by_row = [np.frombuffer(row.metric_ids, IDS) for row in rows]
    ids = np.concatenate(by_row)
    positions = np.repeat(np.arange(len(rows)), [len(each) for each in by_row])
    values = np.concatenate([np.frombuffer(row.values, VALUES) for row in rows])
    if metric_ids is not None:
        wanted = np.isin(ids, list(metric_ids))
        ids, positions, values = ids[wanted], positions[wanted], values[wanted]
    order = np.argsort(ids, kind="stable")
    present, starts = np.unique(ids[order], return_index=True)
    groups = zip(present.tolist(), np.split(order, starts[1:]), strict=False)
    return Piece(axes, {metric_id: (positions[at], values[at]) for metric_id, at in groups})


def series_of(run: Run, names: Collection[str], axis: str) -> Series:
    """Every point of each metric, as x and y. Empty for a metric that the run lacks."""
    ids = _ids_of(run, names)
    return _joined(pieces_of(run, ids), ids, names, axis)


def superseded_series_of(run: Run, names: Collection[str], axis: str) -> Iterator[Series]:
    """Of each job that went on past the checkpoint that the run then went back to."""
    ids = _ids_of(run, names)
    for job in run.training_jobs:
        if (after := job.superseded_after) is not None:
            pieces = (piece.split(after)[1] for piece in _pieces_of_job(job, ids))
            yield _joined(pieces, ids, names, axis)


def excerpt_of(job: Job, names: Collection[str]) -> Series:
    """By iteration: the latest points, and stretches from all through the job. It reads little."""
    assert job.run
    ids = _ids_of(job.run, names)
    return _joined(_pieces_of_job(job, ids, most_blocks=8), ids, names, "iteration")


def _ids_of(run: Run, names: Collection[str]) -> dict[int, str]:
    return dict(run.metrics.filter(name__in=names).values_list("pk", "name"))


def _joined(
    pieces: Iterable[Piece], ids: dict[int, str], names: Collection[str], axis: str
) -> Series:
    parts = defaultdict(list)
    for piece in pieces:
        for name in set(names) & set(AXES.names or ()) - set(ids.values()):
            parts[name].append((piece.axes[axis], piece.axes[name]))
        for metric_id, (positions, values) in piece.columns.items():
            parts[ids[metric_id]].append((piece.axes[axis][positions], values))
    empty = (np.empty(0), np.empty(0))
    return {
        name: tuple(map(np.concatenate, zip(*parts[name], strict=True))) or empty for name in names
    }
