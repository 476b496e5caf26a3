"""Queues a run's next training job, and says where that job starts."""

from typing import Any

from rlweb.runs.models import PROGRESS, Checkpoint, Job, Run, State
from rlweb.runs.selectors import scores, warm_start
from rlweb.runs.services import lifecycle
from trainer.spec.blocks import stopping
from trainer.spec.building.bundles import Demand


def queue(
    run: Run, demand: Demand, start: Checkpoint | None, reason: str = "", **fields: Any
) -> Job:
    job = Job.objects.create(
        run=run,
        spec=run.spec,
        snapshot=run.snapshot,
        start_checkpoint=start,
        start_iteration=start.iteration if start else None,
        **demand.to_data(),
        **fields,
    )
    source_ids = [pk for pk, _ in warm_start.weight_sources_of(job).values()]
    job.borrowed.set(Checkpoint.objects.filter(pk__in=source_ids))
    lifecycle.move(job, [State.QUEUED], State.QUEUED, reason)
    Run.objects.filter(pk=run.pk).update(alerts=[])
    lifecycle.nudge()
    return job


def reached_at(checkpoint: Checkpoint, spec: dict[str, Any]) -> str | None:
    """Describes the spec's stop condition that already holds at the checkpoint, if one does."""
    return stopping.reached(spec.get("stop", {}), scores.for_stopping(checkpoint))


def progress_at(run: Run, start: Checkpoint | None) -> dict[str, Any]:
    """Returns the run's progress fields as they are at its starting checkpoint.

    A fork has its parent's iteration, steps, time and pool, and its own episodes.
    """
    saved = start.progress if start else {}
    is_own = start is not None and start.job.run_id == run.pk
    carried = PROGRESS if is_own else ("iteration", "env_steps", "wall_time")
    blank = Run()
    pool = saved.get("pool", [])[: len(run.parsed_spec.snapshots)]
    blanks = {name: getattr(blank, name) for name in PROGRESS}
    return blanks | {name: saved[name] for name in carried if name in saved} | {"pool": pool}
