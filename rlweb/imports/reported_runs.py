"""Makes the runs that people's own scripts report."""

from contextlib import suppress
from datetime import UTC, datetime

from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.utils import timezone

from rlweb.accounts.access import project_for, project_named
from rlweb.accounts.models import User
from rlweb.accounts.selectors import can_work_in
from rlweb.accounts.services import digest
from rlweb.imports.models import ImportedTrial
from rlweb.imports.storing import new_run
from rlweb.runs.models import Job, Run, State
from rlweb.web.errors import Conflict
from trainer.conversion import dumps
from trainer.report.calls import Registered, Registration


def register(user: User, given: Registration) -> Registered:
    """Makes a run for a script, or finds the one with its key. Its token then reports for it."""
    key = digest(f"folder {given.key}" if given.key else f"script {given.token}")
    if not ImportedTrial.objects.filter(key=key).exists():
        with suppress(IntegrityError):  # Another request has just made it.
            _create(user, given, key)
    run = ImportedTrial.objects.get(key=key).run
    if not can_work_in(user, run.project):
        raise PermissionDenied("This run was sent before, to a project that you cannot change.")
    if run.is_deleted:
        raise Conflict(f"Run {run.pk} is in the trash. Restore it, or remove its folder.")
    job = run.jobs.filter(kind=Job.Kind.TRAIN).earliest("pk")
    jobs = Job.objects.filter(pk=job.pk).exclude(token_digest=None)
    if not jobs.update(token_digest=digest(given.token)):
        raise Conflict(f"An import has completed run {run.pk}, which takes no more results.")
    return Registered(run=run.pk, stored=job.events_stored)


def _create(user: User, given: Registration, key: str) -> None:
    project = project_for(user, project_named(user, given.project))
    notes: list[str] = []
    dump = dumps.read(given.config.encode(), given.algorithm, notes)
    with transaction.atomic():
        run = new_run(
            user, project, given.name, dump, origin=Run.Origin.REPORTED, state=State.RUNNING
        )
        if 0 < given.began_at < run.created_at.timestamp():
            began_at = datetime.fromtimestamp(given.began_at, UTC)
            Run.objects.filter(pk=run.pk).update(created_at=began_at)
        ImportedTrial.objects.create(run=run, key=key, notes=notes)
        Job.objects.create(
            run=run,
            spec=run.spec,
            bundles=[],
            strategy="",
            state=State.RUNNING,
            token_digest=digest(given.token),
            heard_at=timezone.now(),
        )
