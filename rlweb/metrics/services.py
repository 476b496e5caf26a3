from collections.abc import Sequence
from itertools import chain

import numpy as np
from django.db import transaction

from rlweb.metrics import pieces
from rlweb.metrics.models import IDS, POSITIONS, VALUES, Chunk, Metric, Row
from rlweb.runs.models import LIVE, Job, Run
from rlweb.runs.services import logs
from rlweb.web import plain_sql
from trainer.report.events import MAX_METRICS, Iteration

PACK_AT = 256
"""A live job's rows are packed once there are this many."""
BLOCK_ROWS = 4096
_ROW = ("job", "iteration", "env_steps", "wall_time", "metric_ids", "values")
_TOO_MANY = f"A run has at most {MAX_METRICS:,} metrics. rlweb stores no new one from here on.\n"


def record(run: Run, job: Job, iterations: Sequence[Iteration]) -> None:
    """Stores the iterations' metrics. Call it in a transaction that has locked the job."""
    ids, iterations = _with_ids(run, job, iterations)
    if plain_sql.count(Row, "job_id = %s", [job.pk]) + len(iterations) >= PACK_AT:
        _pack(job, [pieces.from_events(iterations, ids)])
        return
    rows = [
        (
            *(job.pk, event.iteration, event.env_steps, event.wall_time),
            np.array([ids[name] for name in event.metrics], IDS).tobytes(),
            np.array(list(event.metrics.values()), VALUES).tobytes(),
        )
        for event in iterations
    ]
    plain_sql.insert(Row, _ROW, rows)


def _with_ids(
    run: Run, job: Job, iterations: Sequence[Iteration]
) -> tuple[dict[str, int], Sequence[Iteration]]:
    """Returns the metrics' ids by name, making the new ones, and the iterations to store.

    Metrics past the limit are left out, since a refusal would end the run.
    """
    names = list(dict.fromkeys(chain.from_iterable(event.metrics for event in iterations)))
    ids: dict[str, int] = {}
    for start in range(0, len(names), plain_sql.MAX_PARAMETERS):
        some = names[start : start + plain_sql.MAX_PARAMETERS]
        where = f"run_id = %s AND name IN ({plain_sql.placeholders(some)})"
        ids.update(plain_sql.select(Metric, ("name", "id"), where, [run.pk, *some]))
    if not (new := [name for name in names if name not in ids]):
        return ids, iterations
    allowed = max(MAX_METRICS - run.metrics.count(), 0)
    made = Metric.objects.bulk_create(Metric(run=run, name=name) for name in new[:allowed])
    ids |= {metric.name: metric.pk for metric in made}
    if len(new) <= allowed:
        return ids, iterations
    if not job.log_chunks.filter(text=_TOO_MANY).exists():
        logs.append(job, _TOO_MANY)
    return ids, [
        event.model_copy(
            update={
                "metrics": {name: value for name, value in event.metrics.items() if name in ids}
            }
        )
        for event in iterations
    ]


def pack_due() -> None:
    ended = Row.objects.exclude(job__state__in=LIVE).values_list("job", flat=True).distinct()
    for job_id in list(ended):
        pack(job_id)


@transaction.atomic
def pack(job_id: int) -> None:
    """Moves the job's rows into blocks."""
    if job := Job.objects.select_for_update().only("pk").filter(pk=job_id).first():
        _pack(job, [])


def _pack(job: Job, new: list[pieces.Piece]) -> None:
    """Packs the job's rows and the new points into blocks.

    A last block that is not full is written again with them, so that only one is ever short.
    """
    rows = list(job.rows.order_by("iteration"))
    if not (parts := [pieces.from_rows(rows), *new] if rows else new):
        return
    last = job.blocks.order_by("-last_iteration").first()
    if last and len(last.axes) < BLOCK_ROWS * parts[0].axes.itemsize:
        ((_, short),) = pieces.from_blocks(job.blocks.filter(pk=last.pk))
        parts.insert(0, short)
        last.delete()
    job.rows.all().delete()
    rest = pieces.joined(parts)
    while len(rest.axes):
        piece, rest = rest.split(rest.axes["iteration"][:BLOCK_ROWS][-1])
        _store(job, piece)


def _store(job: Job, piece: pieces.Piece) -> None:
    block = job.blocks.create(last_iteration=piece.last_iteration, axes=piece.axes.tobytes())
    Chunk.objects.bulk_create(
        Chunk(
            block=block,
            metric_id=metric_id,
            positions=None
            if len(positions) == len(piece.axes)
            else positions.astype(POSITIONS).tobytes(),
            values=values.tobytes(),
        )
        for metric_id, (positions, values) in piece.columns.items()
        if len(positions)
    )
