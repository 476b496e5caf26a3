"""Makes a run of a log, or brings the run that holds it up to date."""

import hashlib
from datetime import UTC, datetime

from django.db import IntegrityError, transaction
from django.utils import timezone

from rlweb.accounts.models import Project, User
from rlweb.imports import matching, storing
from rlweb.imports.event_logs.reading import Contents, EventLog, read
from rlweb.imports.event_logs.results import iterations_of
from rlweb.imports.event_logs.settings import dump_of
from rlweb.imports.models import ImportedTrial
from rlweb.imports.storing import Outcome
from rlweb.runs.models import PROGRESS, Run, State
from trainer.conversion.dumps import UNKNOWN_ENV, Dump
from trainer.report.events import Iteration
from trainer.spec.model import Spec

_ENDING = {"state": State.FINISHED, "reason": "Imported from TensorBoard's event files."}


def import_log(user: User, project: Project, log: EventLog, env: str) -> Outcome:
    """Imports a log. `env` is its environment, if its files name none. Raises BadTrial."""
    contents = read(log)
    results = iterations_of(contents)
    key = _key_of(contents, project)
    earlier = ImportedTrial.objects.filter(key=key, run__is_deleted=False).first()
    if earlier and earlier.run.env != UNKNOWN_ENV:
        env = env or earlier.run.env
    dump = dump_of(log, contents, env)
    try:
        return _store(user, project, log, contents, results, dump)
    except IntegrityError:  # Another request has just imported it, and this one will now find it.
        return _store(user, project, log, contents, results, dump)


def _key_of(contents: Contents, project: Project) -> str:
    first = next(points[0] for points in contents.points_by_file if points)
    return hashlib.sha256(repr([contents.began_at, *first, project.pk]).encode()).hexdigest()


@transaction.atomic
def _store(
    user: User,
    project: Project,
    log: EventLog,
    contents: Contents,
    results: list[Iteration],
    dump: Dump,
) -> Outcome:
    key = _key_of(contents, project)
    number = matching.next_number(key)
    known = ImportedTrial.objects.select_for_update().filter(key=key, run__is_deleted=False).first()
    has_new_settings = False
    if known is None:
        run = storing.new_run(user, project, log.name, dump, origin=Run.Origin.IMPORTED, **_ENDING)
        if 0 < contents.began_at < timezone.now().timestamp():
            began = datetime.fromtimestamp(contents.began_at, UTC)
            Run.objects.filter(pk=run.pk).update(created_at=began)
        known = ImportedTrial(run=run, key=key, number=number)
    elif contents.count < known.results_read:  # This is an older copy of the folder.
        return Outcome(log.name, known.run_id)
    elif (dump.digest, Spec(dump.spec).env) != (known.params_digest, known.run.env):
        storing.replace_settings(known.run, dump)
        has_new_settings = True
    before = known.run.iteration
    is_longer = contents.count > known.results_read
    if is_longer:
        _clear(known.run)
        storing.store(known.run, results)
    known.results_read, known.params_digest = contents.count, dump.digest
    known.notes = list(dict.fromkeys(contents.notes))[:20]
    known.save()
    added = max(known.run.iteration - before, 1) if is_longer else 0
    lacks_env = known.run.env == UNKNOWN_ENV
    return Outcome(
        log.name, known.run_id, added, has_new_settings=has_new_settings, lacks_env=lacks_env
    )


def _clear(run: Run) -> None:
    """Removes the run's points, since a log's new numbers may belong among its old ones."""
    run.jobs.all().delete()
    blank = Run()
    Run.objects.filter(pk=run.pk).update(**{name: getattr(blank, name) for name in PROGRESS})
    run.refresh_from_db()
