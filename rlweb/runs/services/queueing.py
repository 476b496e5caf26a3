"""Queues a run's next training job, and says where that job starts."""

from typing import Any

from rlweb.runs.models import Checkpoint, Job, Run, State
from rlweb.runs.selectors import warm_start
from rlweb.runs.services import lifecycle
from trainer.spec.building.bundles import Demand


def queue(
    run: Run, demand: Demand, start: Checkpoint | None, reason: str = "", **fields: Any
) -> Job:
    job = Job.objects.create(
        run=run,
        spec=run.spec,
        built=run.built,
        snapshot=run.snapshot,
        start_checkpoint=start,
        start_iteration=start.iteration if start else None,
        **demand.to_data(),
        **fields,
    )
    source_ids = [pk for pk, _ in warm_start.weight_sources_of(job).values()]
    job.warm_start_checkpoints.set(Checkpoint.objects.filter(pk__in=source_ids))
    lifecycle.move(job, [State.QUEUED], State.QUEUED, reason)
    Run.objects.filter(pk=run.pk).update(alerts=[])
    lifecycle.nudge()
    return job
