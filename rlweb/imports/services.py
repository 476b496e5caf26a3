"""Turns trial folders and TensorBoard's logs into runs, each whole or not at all."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.imports import matching
from rlweb.imports.checkpoints import copy_latest
from rlweb.imports.event_logs.importing import import_log
from rlweb.imports.event_logs.reading import EventLog
from rlweb.imports.finding import READ_ERRORS
from rlweb.imports.models import ImportedTrial
from rlweb.imports.storing import Outcome, new_run, replace_settings, store
from rlweb.runs.models import Job, Run, State
from trainer.conversion.dumps import Dump
from trainer.conversion.results import BadTrial
from trainer.conversion.trials import Trial
from trainer.report.events import Iteration

_GONE_AFTER = timedelta(minutes=1)
"""The script of a trial that has ended sends no more once it has been silent this long."""


def summary_of(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "runs": list(dict.fromkeys(outcome.run for outcome in outcomes if outcome.run)),
        "failures": [
            {"trial": outcome.trial, "error": outcome.error}
            for outcome in outcomes
            if outcome.error
        ],
    }


def import_trials(
    user: User, trials: Iterable[Trial | EventLog], project: Project | None = None, env: str = ""
) -> Iterator[Outcome]:
    """Imports each in turn. `env` is the environment of those logs that name none."""
    project = project_for(user, project)
    reported = matching.ReportedRuns(project)
    for trial in trials:
        name = trial.name if isinstance(trial, EventLog) else trial.folder.name
        try:
            if isinstance(trial, EventLog):
                yield import_log(user, project, trial, env.strip())
            else:
                yield _import_or_complete(user, project, trial, reported)
        except BadTrial as error:
            yield Outcome(name, error=str(error))
        except READ_ERRORS as error:
            yield Outcome(name, error=f"It cannot be read: {error}")


def _import_or_complete(
    user: User, project: Project, trial: Trial, reported: matching.ReportedRuns
) -> Outcome:
    # Read through first, so that the database is not held while a bad file is parsed.
    results = trial.iterations()
    first = next(results)
    clocks = [matching.clocks_of(result) for result in itertools.chain([first], results)]
    if run := reported.of(trial, clocks):
        return _complete(run, trial)
    try:
        return _import(user, project, trial, first, len(clocks))
    except IntegrityError:  # Another request has just imported it, and this one will now find it.
        return _import(user, project, trial, first, len(clocks))


def _import(user: User, project: Project, trial: Trial, first: Iteration, count: int) -> Outcome:
    key = matching.key_of(trial, first, project)
    dump = trial.dump()
    digest = dump.digest if trial.has_params else ""
    notes = list(dict.fromkeys(trial.notes))
    number = matching.next_number(key)
    known = matching.earlier_import(trial, first, project, digest)
    added = 0
    with transaction.atomic():
        if known:
            known = ImportedTrial.objects.select_for_update().get(pk=known.pk)
            has_new_settings = _has_newer_settings(trial, dump, known, count)
        else:
            name = trial.folder.name[:120] or "trial"
            run = new_run(
                user, project, name, dump, origin=Run.Origin.IMPORTED, **_ending_of(trial)
            )
            Run.objects.filter(pk=run.pk).update(created_at=_start_of(first) or run.created_at)
            known = ImportedTrial(run=run, key=key, number=number, params_digest=digest)
            has_new_settings = False
        if has_new_settings:
            replace_settings(known.run, dump)
            known.params_digest = digest
        if known.results_read <= count:
            Run.objects.filter(pk=known.run_id).update(**_ending_of(trial))
        if known.results_read < count or has_new_settings:
            known.notes, known.trial_id = notes, known.trial_id or trial.trial_id
        if known.results_read < count:
            new = itertools.islice(trial.iterations(), known.results_read, count)
            added = store(known.run, new)
            known.results_read = count
        known.save()
    _take_checkpoints(known, trial)
    return Outcome(trial.folder.name, known.run_id, added, has_new_settings=has_new_settings)


def _has_newer_settings(trial: Trial, dump: Dump, known: ImportedTrial, count: int) -> bool:
    """Returns whether the trial has settings that the run lacks.

    An older copy of a folder changes none.
    """
    if not trial.has_params:
        return bool(dump.params) and not known.run.setting_values.exists()
    is_older = bool(known.params_digest) and count < known.results_read
    return dump.digest not in ("", known.params_digest) and not is_older


def _complete(run: Run, trial: Trial) -> Outcome:
    """Adds to a reported run the results of its ended trial that the script could not send."""
    outcome = Outcome(trial.folder.name, run.pk, was_reported=True)
    has_ended = trial.is_done or trial.has_failed
    with transaction.atomic():
        job = run.jobs.select_for_update().filter(kind=Job.Kind.TRAIN).earliest("pk")
        run = Run.objects.get(pk=run.pk)
        is_heard = job.heard_at is not None and timezone.now() - job.heard_at < _GONE_AFTER
        if run.is_live and (is_heard or not has_ended):
            return replace(outcome, is_being_reported=True)
        latest = run.iteration
        unsent = itertools.dropwhile(lambda result: result.iteration <= latest, trial.iterations())
        # The script of a trial that has not ended may yet send its results itself.
        added = store(run, unsent) if has_ended else 0
        if added or run.is_live:
            Job.objects.filter(pk=job.pk).update(token_digest=None, **_ending_of(trial))
            Run.objects.filter(pk=run.pk).update(**_ending_of(trial))
    _take_checkpoints(run.imported, trial)
    return replace(outcome, added=added)


def _take_checkpoints(known: ImportedTrial, trial: Trial) -> None:
    if not set(trial.checkpoints) <= set(known.checkpoints):
        copy_latest(known.run, trial, known.checkpoints)
        known.checkpoints = list(dict.fromkeys([*known.checkpoints, *trial.checkpoints]))
        known.save(update_fields=["checkpoints"])


def _start_of(first: Iteration) -> datetime | None:
    """Returns when a trial's first iteration began, if its result says."""
    began = first.metrics.get("timestamp", 0) - first.metrics.get("time_this_iter_s", 0)
    return datetime.fromtimestamp(began, UTC) if 0 < began < timezone.now().timestamp() else None


def _ending_of(trial: Trial) -> dict[str, Any]:
    if trial.has_failed:
        return {
            "state": State.FAILED,
            "reason": "Imported from a trial that failed: see its error.txt.",
        }
    return {"state": State.FINISHED, "reason": "Imported from a trial folder."}
