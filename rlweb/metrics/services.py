from collections.abc import Sequence

import numpy as np
from django.db import transaction
from django.db.models import Count, Q

from rlweb.metrics.models import IDS, POSITIONS, VALUES, Block, Chunk, Metric, Row
from rlweb.metrics.selectors import piece_from
from rlweb.runs.models import LIVE, Job, Run
from trainer.report.events import Iteration

PACK_AT = 256
"""A live job's rows are packed once there are this many."""
BLOCK_ROWS = 4096


def record(run: Run, job: Job, iterations: Sequence[Iteration]) -> None:
    ids = dict(run.metrics.values_list("name", "pk"))
    names = dict.fromkeys(name for each in iterations for name in each.metrics)
    new = Metric.objects.bulk_create(
        Metric(run=run, name=name) for name in names if name not in ids
    )
    ids |= {metric.name: metric.pk for metric in new}
    Row.objects.bulk_create(
        Row(
            job=job,
            iteration=each.iteration,
            env_steps=each.env_steps,
            wall_time=each.wall_time,
            metric_ids=np.array([ids[name] for name in each.metrics], IDS).tobytes(),
            values=np.array(list(each.metrics.values()), VALUES).tobytes(),
        )
        for each in iterations
    )


def pack_due() -> None:
    by_job = Row.objects.values("job", "job__state").annotate(rows=Count("pk"))
    for due in by_job.filter(Q(rows__gte=PACK_AT) | ~Q(job__state__in=LIVE)):
        while pack(due["job"]) == BLOCK_ROWS:
            pass


@transaction.atomic
def pack(job_id: int) -> int:
    """Moves the job's oldest rows into one block. Returns how many."""
    loose = Row.objects.filter(job=job_id)
    rows = list(loose.select_for_update().order_by("iteration")[:BLOCK_ROWS])
    if not rows:
        return 0
    piece = piece_from(rows)
    block = Block.objects.create(job_id=job_id, axes=piece.axes.tobytes())
    Chunk.objects.bulk_create(
        Chunk(
            block=block,
            metric_id=metric_id,
            positions=None
            if len(positions) == len(rows)
            else positions.astype(POSITIONS).tobytes(),
            values=values.tobytes(),
        )
        for metric_id, (positions, values) in piece.columns.items()
    )
    loose.filter(iteration__lte=rows[-1].iteration).delete()
    return len(rows)
