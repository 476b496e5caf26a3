"""Makes the runs that people's own scripts report."""

from django.db import transaction
from django.utils import timezone

from rlweb.accounts.access import project_for, project_named
from rlweb.accounts.models import User
from rlweb.accounts.services import digest
from rlweb.imports.models import ImportedTrial
from rlweb.imports.services import new_run
from rlweb.runs.models import Job, Run, State
from trainer.conversion import dumps
from trainer.report.events import Registration


def register(user: User, given: Registration) -> Run:
    """Makes a run for a script, whose token then reports for it as a job's does."""
    project = project_for(user, project_named(user, given.project))
    notes: list[str] = []
    dump = dumps.read(given.config.encode(), given.algorithm, notes)
    with transaction.atomic():
        if known := Run.objects.filter(jobs__token_digest=digest(given.token)).first():
            return known
        run = new_run(
            user, project, given.name, dump, origin=Run.Origin.REPORTED, state=State.RUNNING
        )
        ImportedTrial.objects.create(run=run, key=digest(f"script {given.token}"), notes=notes)
        Job.objects.create(
            run=run,
            spec=run.spec,
            bundles=[],
            strategy="",
            state=State.RUNNING,
            token_digest=digest(given.token),
            heard_at=timezone.now(),
        )
    return run
