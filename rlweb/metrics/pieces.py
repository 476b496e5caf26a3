"""Points in memory, and how they are made from rows, blocks and events."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from django.db.models import QuerySet

from rlweb.metrics.models import AXES, IDS, POSITIONS, VALUES, Block, Chunk, Row
from trainer.report.events import Iteration


@dataclass(frozen=True)
class Piece:
    """The points of consecutive iterations. `columns` has each metric's positions and values."""

    axes: np.ndarray
    columns: dict[int, tuple[np.ndarray, np.ndarray]]
    is_superseded: bool = False

    @property
    def last_iteration(self) -> int:
        return int(self.axes["iteration"][-1])

    def split(self, iteration: int) -> tuple["Piece", "Piece"]:
        """Returns the points up to that iteration, and those past it."""
        kept = int(np.searchsorted(self.axes["iteration"], iteration, side="right"))
        before, after = {}, {}
        for metric_id, (positions, values) in self.columns.items():
            cut = np.searchsorted(positions, kept)
            before[metric_id], after[metric_id] = (
                (positions[:cut], values[:cut]),
                (positions[cut:].astype(int) - kept, values[cut:]),
            )
        return Piece(self.axes[:kept], before), Piece(self.axes[kept:], after)


def joined(pieces: Sequence[Piece]) -> Piece:
    parts = defaultdict(list)
    offset = 0
    for piece in pieces:
        for metric_id, (positions, values) in piece.columns.items():
            parts[metric_id].append((positions.astype(int) + offset, values))
        offset += len(piece.axes)
    columns = {
        metric_id: (
            np.concatenate([positions for positions, _ in arrays]),
            np.concatenate([values for _, values in arrays]),
        )
        for metric_id, arrays in parts.items()
    }
    return Piece(np.concatenate([piece.axes for piece in pieces]), columns)


def from_rows(rows: Sequence[Row], metric_ids: Collection[int] | None = None) -> Piece:
    """Returns the rows' points: of every metric, unless some are asked for."""
    return _by_metric(
        rows,
        [len(row.metric_ids) // IDS.itemsize for row in rows],
        np.frombuffer(b"".join(row.metric_ids for row in rows), IDS),
        np.frombuffer(b"".join(row.values for row in rows), VALUES),
        metric_ids,
    )


def from_events(iterations: Sequence[Iteration], ids: Mapping[str, int]) -> Piece:
    logged = [event.metrics for event in iterations]
    return _by_metric(
        iterations,
        list(map(len, logged)),
        np.fromiter(map(ids.__getitem__, chain.from_iterable(logged)), IDS),
        np.fromiter(chain.from_iterable(map(dict.values, logged)), VALUES),
    )


def _by_metric(
    rows: Sequence[Row | Iteration],
    counts: list[int],
    ids: np.ndarray,
    values: np.ndarray,
    wanted: Collection[int] | None = None,
) -> Piece:
    axes = np.array([(row.iteration, row.env_steps, row.wall_time) for row in rows], AXES)
    positions = np.repeat(np.arange(len(rows)), counts)
    if wanted is not None:
        kept = np.isin(ids, list(wanted))
        ids = ids[kept]
        positions = positions[kept]
        values = values[kept]
    order = np.argsort(ids, kind="stable")
    present, starts = np.unique(ids[order], return_index=True)
    groups = zip(present.tolist(), np.split(order, starts[1:]), strict=False)
    return Piece(axes, {metric_id: (positions[at], values[at]) for metric_id, at in groups})


def from_blocks(
    blocks: QuerySet[Block], metric_ids: Collection[int] | None = None
) -> list[tuple[int, Piece]]:
    """Returns each block's job id and points.

    If a block is replaced meanwhile, its chunks go with it, so all are read again.
    """
    while True:
        found = {
            pk: (job, Piece(np.frombuffer(axes, AXES), {}))
            for pk, job, axes in blocks.values_list("pk", "job", "axes")
        }
        chunks = Chunk.objects.filter(block__in=list(found))
        if metric_ids is not None:
            chunks = chunks.filter(metric__in=list(metric_ids))
        for pk, metric, at, packed in chunks.values_list("block", "metric", "positions", "values"):
            y = np.frombuffer(packed, VALUES)
            positions = np.arange(len(y)) if at is None else np.frombuffer(at, POSITIONS)
            found[pk][1].columns[metric] = (positions, y)
        if Block.objects.filter(pk__in=list(found)).count() == len(found):
            return list(found.values())
