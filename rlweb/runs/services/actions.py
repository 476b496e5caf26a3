"""What people do to runs. Pages, REST, the admin panel and commands all call these."""

import secrets
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.packages.services import refresh_named_in
from rlweb.runs.models import LIVE, Checkpoint, Job, Run, State
from rlweb.runs.selectors import command_lines, planning, resuming, warm_start
from rlweb.runs.services import checkpoints, deletion, lifecycle, queueing, setting_values
from rlweb.web.errors import Conflict
from trainer.spec.fields.field_overrides import MAX_SEED, SEED
from trainer.spec.model import Spec
from trainer.spec.problems import SpecError
from trainer.spec.validation.checking import Checked

STOP_GRACE = timedelta(minutes=10)
"""How long a job gets to end its iteration and save a checkpoint."""


def launch(
    user: User,
    data: Any,
    *,
    project: Project | None = None,
    anyway: bool = False,
    fork_of: Checkpoint | None = None,
    clone_of: Run | None = None,
) -> tuple[Run, planning.Plan]:
    """Queues a run. Raises SpecError for an invalid spec, and InvalidInput if it can never fit.

    With `anyway`, one that does not fit is queued all the same, for an autoscaler to add nodes. A
    fork stays in its parent's project. A clone in another project has no parent.
    """
    project = project_for(user, fork_of.run.project if fork_of else project)
    refresh_named_in(data, user, project)
    plan = planning.plan(data, fork_of=fork_of, project=project)
    plan.checked.valid_spec()
    if plan.sweep:
        raise SpecError({"sweep": ["This spec makes a sweep. POST it to /api/v1/sweeps."]})
    planning.require_fit(plan, anyway=anyway)
    parent = clone_of if clone_of and clone_of.project == project and not fork_of else None
    return enqueue(user, plan.checked, project, fork_of, parent), plan


@transaction.atomic
def enqueue(
    user: User,
    checked: Checked,
    project: Project,
    fork_of: Checkpoint | None = None,
    clone_of: Run | None = None,
) -> Run:
    """Makes a queued run of a spec that has been checked. Raises Conflict."""
    spec = checked.valid_spec()
    pinned = planning.pinned_to_its_code(checked)
    command_lines.require_permitted(user, pinned["spec"], pinned["snapshot"])
    if fork_of:
        checkpoints.hold_to_load(fork_of)
    source_ids = [pk for pk, _ in warm_start.weight_sources(spec, fork_of).values()]
    for source in Checkpoint.objects.filter(pk__in=source_ids).order_by("job__run"):
        checkpoints.hold_to_load(source)
    run = Run.objects.create(
        project=project,
        owner=user,
        name=spec.name,
        forked_from=fork_of,
        cloned_from=clone_of,
        **columns_of(spec, secrets.randbelow(10**9)),
        **pinned,
        **resuming.progress_at(Run(spec=pinned["spec"]), fork_of),
    )
    setting_values.index(run)
    queueing.queue(run, checked.demand, fork_of)
    audit.note(user, "launched", run.label, project)
    return run


def columns_of(spec: Spec, usual_seed: int) -> dict[str, Any]:
    """Returns the fields of a run that repeat its spec's values."""
    seed = spec.get(SEED)
    return {
        "algorithm": spec.data.get("algorithm", ""),
        "env": str(spec.env)[:200],
        "seed": seed if isinstance(seed, int) and 0 <= seed <= MAX_SEED else usual_seed,
    }


@transaction.atomic
def stop(run: Run, by: User | None, *, force: bool = False, reason: str = "") -> None:
    """Asks a run to stop after this iteration and save a checkpoint, or with `force` at once.

    Nothing happens to a run that has ended.
    """
    if run.is_live and not run.is_launched:
        raise Conflict(f"{run.name} runs in someone's own script. Stop it there.")
    live = run.jobs.filter(kind=Job.Kind.TRAIN, state__in=LIVE)
    last_stopped_id = 0
    # The job may be dying just now, and queueing a retry, which must be stopped too.
    while job := live.filter(pk__gt=last_stopped_id).first():
        ask_to_stop(job, reason or f"Stopped by {by}.", force=force)
        last_stopped_id = job.pk
    if last_stopped_id:
        audit.note(by, "stopped", run.label, run.project)
    run.refresh_from_db(from_queryset=Run.objects.all())


@transaction.atomic
def stop_all(runs: QuerySet[Run], by: User | None, reason: str) -> None:
    """Stops launched runs. The queued ones, which may be a thousand, are stopped in one update."""
    training = Job.objects.filter(run__in=runs, kind=Job.Kind.TRAIN)
    lifecycle.move_queued(training, State.STOPPED, reason, is_announced=True)
    for run in runs.filter(state__in=LIVE):
        stop(run, by, reason=reason)


def stop_job(job: Job, by: User) -> None:
    """Stops a job at once. This is for any job but a run's training."""
    if job.run and job.is_live:
        audit.note(by, "stopped", f"{job.kind} job {job.pk} of {job.run.label}", job.run.project)
    ask_to_stop(job, f"Stopped by {by}.", force=True)


def ask_to_stop(job: Job, reason: str, *, force: bool) -> None:
    sources = [State.STARTING, State.RUNNING, *([State.STOPPING] if force else [])]
    Job.objects.filter(pk=job.pk).update(is_paused=False)
    kill_at = timezone.now() + (timedelta(0) if force else STOP_GRACE)
    if not lifecycle.move(job, [State.QUEUED], State.STOPPED, reason):
        lifecycle.move(job, sources, State.STOPPING, reason, kill_at=kill_at)
    lifecycle.nudge()


@transaction.atomic
def delete(run: Run, by: User) -> None:
    """Deletes the run, which can be restored for some days. Raises Conflict."""
    checkpoints.lock(run)
    audit.note(by, "deleted", run.label, run.project)
    deletion.delete_all(Run.objects.filter(pk=run.pk))
