"""Queues a run's next training job, and says where that job starts."""

from collections.abc import Mapping
from typing import Any

from rlweb.accounts.models import Project
from rlweb.packages.models import Snapshot
from rlweb.runs.models import Change, Checkpoint, Job, Run, State
from rlweb.runs.selectors import warm_start
from rlweb.runs.services import lifecycle
from trainer.report.job_kinds import ProjectOptions
from trainer.spec.building.bundles import Demand

BEING_READ = "Its config is being read."


def queue(
    run: Run, demand: Demand, start: Checkpoint | None, reason: str = "", **fields: Any
) -> Job:
    if run.parsed_spec.is_unread:
        fields["reading"], reason = _reading_for(run), BEING_READ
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
    run.changes.filter(state=Change.State.PENDING).update(job=job, is_built_in=True)
    source_ids = [pk for pk, _ in warm_start.weight_sources_of(job).values()]
    job.warm_start_checkpoints.set(Checkpoint.objects.filter(pk__in=source_ids))
    lifecycle.move(job, [State.QUEUED], State.QUEUED, reason)
    Run.objects.filter(pk=run.pk).update(alerts=[], is_reviewed=False)
    lifecycle.nudge()
    return job


def queue_reading(spec: Mapping[str, Any], snapshot: Snapshot | None, project: Project) -> Job:
    """Queues a job that finds out what the source of a pinned spec builds."""
    lifecycle.nudge()
    return Job.objects.create(
        kind=Job.Kind.READ,
        spec={key: spec[key] for key in ("name", "source", "code", "diagnosis") if key in spec},
        snapshot=snapshot,
        options=ProjectOptions(project=project.pk).model_dump(),
        **Demand().to_data(),
    )


def _reading_for(run: Run) -> Job:
    """Returns a job that reads the run's source. The runs of a sweep share one."""
    waiting = Job.objects.filter(state=State.QUEUED, run__project=run.project)
    readings = Job.objects.filter(pk__in=waiting.values("reading"), snapshot=run.snapshot)
    for reading in readings.filter(state__in=(State.QUEUED, State.STARTING, State.RUNNING)):
        if all(
            reading.spec.get(key) == run.spec.get(key) for key in ("source", "code", "diagnosis")
        ):
            return reading
    return queue_reading(run.spec, run.snapshot, run.project)
