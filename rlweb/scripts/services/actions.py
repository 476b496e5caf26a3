"""Launches and stops scripts."""

from typing import Any

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.packages import selectors as packages
from rlweb.packages.services import refresh_named_in
from rlweb.runs.models import LIVE, Job
from rlweb.runs.services import actions, lifecycle
from rlweb.scripts.models import Script
from trainer.report.job_kinds import ProjectOptions
from trainer.spec.building.bundles import Demand
from trainer.spec.validation.scripts import check_script


def launch(user: User, data: Any, project: Project | None = None) -> Script:
    """Queues a script. Raises SpecError. Only a job can tell what the script will train."""
    project = project_for(user, project)
    refresh_named_in(data, user, project)
    spec = check_script(data, packages.Stored(project))
    with transaction.atomic():
        job = Job.objects.create(
            kind=Job.Kind.SCRIPT,
            spec=spec,
            snapshot=packages.snapshot_in(spec, packages.usable_in(project)),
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
