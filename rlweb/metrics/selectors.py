"""Reads points, joining packed blocks and loose rows.

Rows are read before blocks. If they are packed in between, they are then seen twice rather than
never, and the second sight is dropped.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from rlweb.metrics.models import AXES, Block, Metric, Row
from rlweb.metrics.pieces import Piece, from_blocks, from_rows
from rlweb.runs.models import Job, Run

Series = dict[str, tuple[np.ndarray, ...]]

_POINTS_AT_ONCE = 300_000
_RUNS_AT_ONCE = 50
_BLOCKS_IN_EXCERPT = 4


def names_of(run: Run) -> dict[int, str]:
    return dict(run.metrics.values_list("pk", "name"))


def pieces_of(run: Run, *, superseded: bool = False) -> Iterator[Piece]:
    """Yields the points of every metric, a block at a time.

    Superseded points come only if they are asked for.
    """
    for job in run.training_jobs:
        for piece in _streamed(job):
            if job.superseded_after is None:
                yield piece
                continue
            before, after = piece.split(job.superseded_after)
            yield before
            if superseded:
                yield replace(after, is_superseded=True)


def _streamed(job: Job) -> Iterator[Piece]:
    rows = list(job.rows.order_by("iteration"))
    through = -1
    blocks = job.blocks.order_by("last_iteration")
    while found := from_blocks(blocks.filter(last_iteration__gt=through)[:1]):
        ((_, piece),) = found
        yield piece.split(through)[1]  # It may have taken in the one before it.
        through = piece.last_iteration
    if rows := [row for row in rows if row.iteration > through]:
        yield from_rows(rows)


def _pieces_by_job(
    jobs: Sequence[Job], metric_ids: Collection[int], left_out: Collection[int] = ()
) -> dict[int, list[Piece]]:
    loose = defaultdict(list)
    found = defaultdict(list)
    for row in Row.objects.filter(job__in=jobs).order_by("job", "iteration"):
        loose[row.job_id].append(row)
    blocks = Block.objects.filter(job__in=jobs).exclude(pk__in=left_out)
    for job_id, piece in from_blocks(blocks.order_by("job", "last_iteration"), metric_ids):
        found[job_id].append(piece)
    for job_id, rows in loose.items():
        through = found[job_id][-1].last_iteration if found[job_id] else -1
        if rows := [row for row in rows if row.iteration > through]:
            found[job_id].append(from_rows(rows, metric_ids))
    return found


def series_of(run: Run, names: Collection[str], axis: str) -> Series:
    """Returns every point of each metric, as x and y. A metric that the run lacks is empty."""
    return next(series_of_each([run], names, axis))


def series_of_each(runs: Iterable[Run], names: Collection[str], axis: str) -> Iterator[Series]:
    """Yields each run's series.

    Short runs are read together, in a few queries, and long ones alone.
    """
    for batch in _in_batches(runs, len(names)):
        ids = _ids_by_run(batch, names)
        jobs = [job for run in batch for job in run.training_jobs]
        found = _pieces_by_job(jobs, [pk for run_ids in ids.values() for pk in run_ids])
        for run in batch:
            yield _as_series(_current(run.training_jobs, found), ids[run.pk], names, axis)


def _in_batches(runs: Iterable[Run], metrics: int) -> Iterator[list[Run]]:
    batch: list[Run] = []
    for run in runs:
        batch.append(run)
        points = metrics * sum(member.iteration for member in batch)
        if points >= _POINTS_AT_ONCE or len(batch) == _RUNS_AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch


def superseded_series_of(run: Run, names: Collection[str], axis: str) -> Iterator[Series]:
    """Yields what each job logged past the checkpoint that the run then went back to."""
    for job in run.training_jobs:
        if (after := job.superseded_after) is not None:
            ids = _ids_by_run([run], names)[run.pk]
            pieces = (piece.split(after)[1] for piece in _pieces_by_job([job], ids)[job.pk])
            yield _as_series(pieces, ids, names, axis)


def excerpt_of(run: Run, names: Collection[str]) -> Series:
    """Returns (iterations, values) by name, reading few blocks.

    The first and the latest points, at least a full block's of each, are all there. Those between
    have gaps.
    """
    jobs, ids = run.training_jobs, _ids_by_run([run], names)[run.pk]
    blocks = Block.objects.filter(job__in=jobs).order_by("-job", "-last_iteration")
    block_ids = list(blocks.values_list("pk", flat=True))
    spread = block_ids[:: len(block_ids) // _BLOCKS_IN_EXCERPT + 1]
    left_out = set(block_ids[2:-1]) - set(spread)
    found = _pieces_by_job(jobs, ids, left_out)
    return _as_series(_current(jobs, found), ids, names, "iteration")


def _current(jobs: Sequence[Job], pieces_by_job: dict[int, list[Piece]]) -> Iterator[Piece]:
    """Yields the jobs' points, without those that are superseded."""
    for job in jobs:
        for piece in pieces_by_job[job.pk]:
            yield piece if job.superseded_after is None else piece.split(job.superseded_after)[0]


def _ids_by_run(runs: Sequence[Run], names: Collection[str]) -> dict[int, dict[int, str]]:
    found: dict[int, dict[int, str]] = {run.pk: {} for run in runs}
    metrics = Metric.objects.filter(run__in=list(found), name__in=names)
    for run_id, pk, name in metrics.values_list("run", "pk", "name"):
        found[run_id][pk] = name
    return found


def _as_series(
    pieces: Iterable[Piece], ids: dict[int, str], names: Collection[str], axis: str
) -> Series:
    parts = defaultdict(list)
    of_axes = set(names) & set(AXES.names or ()) - set(ids.values())
    for piece in pieces:
        x = piece.axes[axis]
        for name in of_axes:
            parts[name].append((x, piece.axes[name]))
        for metric_id, (positions, y) in piece.columns.items():
            parts[ids[metric_id]].append((x if len(y) == len(x) else x[positions], y))
    empty = (np.empty(0), np.empty(0))
    return {
        name: tuple(map(np.concatenate, zip(*parts[name], strict=True))) or empty for name in names
    }
