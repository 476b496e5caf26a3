"""Turns trial folders into runs, each whole or not at all."""

import itertools
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, Any

from django.db import IntegrityError, transaction
from django.db.models import Max
from django.template.defaultfilters import pluralize
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.imports import matching
from rlweb.imports.checkpoints import copy_latest
from rlweb.imports.models import ImportedTrial
from rlweb.metrics import services as metrics
from rlweb.runs.models import Job, Run, State
from rlweb.runs.services import setting_values
from rlweb.scheduler import event_handlers
from rlweb.web.errors import InvalidInput
from rlweb.web.zips import open_zip
from trainer.conversion.dumps import Dump
from trainer.conversion.results import BadTrial
from trainer.conversion.trials import RESULTS, Trial, trials_in
from trainer.report.events import Iteration
from trainer.spec.fields.field_overrides import MAX_SEED, SEED
from trainer.spec.model import Spec
from trainer.spec.observations import NORMALIZE
from trainer.spec.paths import changed

MAX_ZIP_BYTES = 1024**3
MAX_UNPACKED_BYTES = 20 * 1024**3
TOO_LARGE = "It is larger than 1 GB. Leave out the checkpoints."
_RESULTS_PER_WRITE = 1024
_GONE_AFTER = timedelta(minutes=1)
"""The script of a trial that has ended sends no more once it has been silent this long."""
_READ_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


@dataclass(frozen=True)
class Outcome:
    trial: str
    run: int | None = None
    added: int = 0
    """How many iterations were added: 0 for a trial that was there already."""
    error: str = ""
    has_new_settings: bool = False
    was_reported: bool = False
    is_being_reported: bool = False

    @property
    def news(self) -> str:
        """Returns what the import did to the run, in a few words."""
        if self.is_being_reported:
            return "its script is still reporting it"
        parts = []
        if self.added:
            parts.append(f"{self.added:,} new iteration{pluralize(self.added)}")
        if self.has_new_settings:
            parts.append("its settings were updated")
        if self.was_reported and not parts:
            return "its script has reported it"
        return ", and ".join(parts) or "nothing new"


def summary_of(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "runs": list(dict.fromkeys(outcome.run for outcome in outcomes if outcome.run)),
        "failures": [
            {"trial": outcome.trial, "error": outcome.error}
            for outcome in outcomes
            if outcome.error
        ],
    }


def find(root: Path | zipfile.Path, field: str = "folder") -> list[Trial]:
    """Returns the trials under a folder. Raises InvalidInput if there is none."""
    if found := list(trials_in(root)):
        return found
    raise InvalidInput({field: [f"It holds no trial: no folder in it has {' or '.join(RESULTS)}."]})


def find_in_zip(file: IO[bytes], name: str = "upload") -> list[Trial]:
    """Returns the trials in a zip. One at its top level is called `name`. Raises InvalidInput."""
    if file.seek(0, 2) > MAX_ZIP_BYTES:
        raise InvalidInput({"zip": [TOO_LARGE]})
    try:
        archive = open_zip(file)
    except (*_READ_ERRORS, ValueError) as error:
        raise InvalidInput({"zip": [f"It cannot be read as a zip: {error}."]}) from None
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InvalidInput({"zip": ["It unpacks to more than 20 GB. Import it in parts."]})
    archive.filename = name
    return find(zipfile.Path(archive), "zip")


def import_trials(
    user: User, trials: Iterable[Trial], project: Project | None = None
) -> Iterator[Outcome]:
    project = project_for(user, project)
    reported = matching.ReportedRuns(project)
    for trial in trials:
        try:
            yield _import_or_complete(user, project, trial, reported)
        except BadTrial as error:
            yield Outcome(trial.folder.name, error=str(error))
        except _READ_ERRORS as error:
            yield Outcome(trial.folder.name, error=f"It cannot be read: {error}")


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
    highest = ImportedTrial.objects.filter(key=key).aggregate(Max("number"))["number__max"]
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
            number = 0 if highest is None else highest + 1
            known = ImportedTrial(run=run, key=key, number=number, params_digest=digest)
            has_new_settings = False
        if has_new_settings:
            _replace_settings(known.run, dump)
            known.params_digest = digest
        if known.results_read <= count:
            Run.objects.filter(pk=known.run_id).update(**_ending_of(trial))
        if known.results_read < count or has_new_settings:
            known.notes, known.trial_id = notes, known.trial_id or trial.trial_id
        if known.results_read < count:
            new = itertools.islice(trial.iterations(), known.results_read, count)
            added = _store(known.run, new)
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
        added = _store(run, unsent) if has_ended else 0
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


def new_run(user: User, project: Project, name: str, dump: Dump, **fields: Any) -> Run:
    run = Run.objects.create(
        project=project, owner=user, name=name, **_fields_from(dump, name), **fields
    )
    setting_values.index_dump(run, dump)
    audit.note(user, run.origin, run.label, project)
    return run


def _fields_from(dump: Dump, name: str) -> dict[str, Any]:
    data = {"name": name} | dump.spec | {"name": name}  # The name comes first, and ours wins.
    spec = Spec(data)
    seed = spec.get(SEED)
    return {
        "spec": data,
        "algorithm": spec.get("algorithm", ""),
        "env": spec.env[:200],
        "seed": seed if isinstance(seed, int) and 0 <= seed <= MAX_SEED else 0,
    }


def _replace_settings(run: Run, dump: Dump) -> None:
    fields = _fields_from(dump, run.name)
    if run.parsed_spec.get(NORMALIZE):  # Only a trusted checkpoint may have shown it.
        fields["spec"] = changed(fields["spec"], {NORMALIZE: True})
    Run.objects.filter(pk=run.pk).update(**fields)
    run.jobs.filter(kind=Job.Kind.TRAIN).update(spec=fields["spec"])
    run.refresh_from_db()
    setting_values.index_dump(run, dump)


def _new_job(run: Run) -> Job:
    ended = {"state": State.FINISHED, "is_announced": True}
    return Job.objects.create(run=run, spec=run.spec, bundles=[], strategy="", **ended)


def _store(run: Run, results: Iterable[Iteration]) -> int:
    """Stores a trial's results, and returns how many.

    Where a trial was restored and its iterations go back, the later ones are superseded.
    """
    job = run.job or _new_job(run)
    added = 0
    batch: list[Iteration] = []
    for result in results:
        latest = batch[-1] if batch else run
        if (result.iteration, result.wall_time) == (latest.iteration, latest.wall_time):
            continue  # Tune writes a trial's last result twice.
        goes_back = result.iteration <= latest.iteration
        if goes_back or len(batch) == _RESULTS_PER_WRITE:
            _write(run, job, batch)
            batch = []
        if goes_back:
            since = result.iteration - 1
            run.jobs.exclude(superseded_after__lte=since).update(superseded_after=since)
            job = _new_job(run)
        batch.append(result)
        added += 1
    _write(run, job, batch)
    return added


def _write(run: Run, job: Job, results: Sequence[Iteration]) -> None:
    if results:
        event_handlers.advanced(run, results)
        metrics.record(run, job, results)
        metrics.pack(job.pk)
        Run.objects.filter(pk=run.pk).update(is_reviewed=False)
