"""Launches, stops and deletes scripts."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.packages import selectors as packages
from rlweb.packages import variables
from rlweb.packages.models import Variables
from rlweb.packages.services import refresh_named_in
from rlweb.runs.models import LIVE, Job
from rlweb.runs.selectors import command_lines
from rlweb.runs.services import actions, deletion, lifecycle
from rlweb.scripts.models import Script
from rlweb.sweeps import services as sweeps
from rlweb.web.errors import Conflict
from trainer.report.job_kinds import ProjectOptions
from trainer.spec.building.bundles import Demand
from trainer.spec.validation.scripts import check_script


def launch(user: User, data: Any, project: Project | None = None) -> Script:
    """Queues a script. Raises SpecError. Only a job can tell what the script will train."""
    project = project_for(user, project)
    refresh_named_in(data, user, project)
    spec = check_script(data, packages.Stored(project))
    snapshot = packages.snapshot_in(spec, packages.usable_in(project))
    command_lines.require_permitted(user, spec, snapshot)
    with transaction.atomic():
        job = Job.objects.create(
            kind=Job.Kind.SCRIPT,
            spec=spec,
            snapshot=snapshot,
            options=ProjectOptions(project=project.pk).model_dump(),
            **Demand().to_data(),
        )
        script = Script.objects.create(job=job, project=project, owner=user, name=spec["name"])
        audit.note(user, "launched", script.label, project)
        lifecycle.nudge()
    return script


@transaction.atomic
def stop(script: Script, by: User, *, force: bool = False) -> None:
    """Lets each run end its iteration and save a checkpoint, and then interrupts the script."""
    if script.job.is_live:
        audit.note(by, "stopped", script.label, script.project)
    for job in [script.job, *script.job.children.filter(state__in=LIVE)]:
        actions.ask_to_stop(job, f"Stopped by {by}.", force=force)


@transaction.atomic
def delete(script: Script, by: User) -> bool:
    """Deletes a script with its runs and sweeps, and returns whether it can be restored.

    It is kept for as long as any of its runs is, since their log is its own. Raises Conflict.
    """
    if script.job.is_live:
        raise Conflict(f"{script.name} has not ended. Stop it first.")
    audit.note(by, "deleted", script.label, script.project)
    has_runs = script.runs.exists()
    for sweep in script.sweeps:
        sweeps.delete(sweep, by)
    if has_runs:
        deletion.delete_all(script.runs)
    else:
        script.job.delete()
    return has_runs


def remove_unused_variables() -> None:
    """Removes those that no job names any more, a day after they were last given."""
    old = Variables.objects.filter(stored_at__lt=timezone.now() - timedelta(days=1))
    if not old.exists():
        return
    jobs = Job.objects.alias(text=Cast("spec", TextField())).filter(text__contains='"variables"')
    used = {variables.key_in(spec) for spec in jobs.values_list("spec", flat=True).iterator()}
    old.exclude(key__in=used).delete()
