"""Turns trial folders into runs, each whole or not at all."""

import hashlib
import itertools
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.imports.checkpoints import copy_latest
from rlweb.imports.models import ImportedTrial
from rlweb.metrics import services as metrics
from rlweb.runs import indexing, reporting
from rlweb.runs.models import Job, Run, State
from trainer.conversion.dumps import Dump
from trainer.conversion.trials import RESULTS, BadTrial, Trial, trials_in
from trainer.report.events import Iteration
from trainer.spec.model import Spec
from trainer.spec.problems import SpecError
from trainer.spec.table import MAX_SEED

MAX_ZIP_BYTES, MAX_UNPACKED_BYTES = 1024**3, 20 * 1024**3
TOO_LARGE = "It is larger than 1 GB. Leave out the checkpoints."
_AT_ONCE = 1024
_IDENTITY = ("timestamp", "time_total_s", "training_iteration")
_DAMAGE = (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


@dataclass(frozen=True)
class Outcome:
    trial: str
    run: int | None = None
    added: int = 0
    """Iterations. 0 for a trial that was there already."""
    error: str = ""


def summary_of(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "runs": list(dict.fromkeys(each.run for each in outcomes if each.run)),
        "failures": [{"trial": each.trial, "error": each.error} for each in outcomes if each.error],
    }


def find(root: Path | zipfile.Path, field: str = "folder") -> list[Trial]:
    """Raises SpecError if there is none."""
    if found := list(trials_in(root)):
        return found
    raise SpecError({field: [f"It holds no trial: no folder in it has {' or '.join(RESULTS)}."]})


def find_in_zip(file: IO[bytes], name: str = "upload") -> list[Trial]:
    """`name` serves for a trial at the top. Raises SpecError."""
    if file.seek(0, 2) > MAX_ZIP_BYTES:
        raise SpecError({"zip": [TOO_LARGE]})
    try:
        archive = zipfile.ZipFile(file)
    except (*_DAMAGE, ValueError) as error:
        raise SpecError({"zip": [f"It cannot be read as a zip: {error}."]}) from None
    if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise SpecError({"zip": ["It unpacks to more than 20 GB. Import it in parts."]})
    archive.filename = name
    return find(zipfile.Path(archive), "zip")


def bring_in(
    user: User, trials: Iterable[Trial], project: Project | None = None
) -> Iterator[Outcome]:
    project = project_for(user, project)
    for trial in trials:
        try:
            yield _bring_in(user, project, trial)
        except BadTrial as error:
            yield Outcome(trial.folder.name, error=str(error))
        except _DAMAGE as error:
            yield Outcome(trial.folder.name, error=f"It cannot be read: {error}")


def _bring_in(user: User, project: Project, trial: Trial) -> Outcome:
    # Read through first, so that the database is not held while a bad file is parsed.
    results = trial.iterations()
    first = next(results)
    count = 1 + sum(1 for _ in results)
    ending = _ending_of(trial)
    marks = [first.metrics.get(name) for name in _IDENTITY] + [first.metrics.get("return_mean")]
    where = [trial.folder.name] * (None in marks[:2]) + [project.pk] * (not project.is_default)
    key = hashlib.sha256(repr([*marks, *where]).encode()).hexdigest()
    known, added = ImportedTrial.objects.filter(key=key).first(), 0
    if known is None or known.results_read < count:
        name, dump = trial.folder.name[:120] or "trial", trial.dump()
        notes = list(dict.fromkeys(trial.notes))
        with transaction.atomic():
            known = ImportedTrial.objects.select_for_update().filter(key=key).first()
            known = known or ImportedTrial(
                key=key,
                run=new_run(user, project, name, dump, origin=Run.Origin.IMPORTED, **ending),
            )
            new = itertools.islice(trial.iterations(), known.results_read, count)
            added = _store(known.run, new)
            known.results_read, known.notes = count, notes
            known.save()
    if known.results_read == count:
        Run.objects.filter(pk=known.run_id).update(**ending)
    if not set(trial.checkpoints) <= set(known.checkpoints):
        copy_latest(known.run, trial, known.checkpoints)
        known.checkpoints = list(dict.fromkeys([*known.checkpoints, *trial.checkpoints]))
        known.save(update_fields=["checkpoints"])
    return Outcome(trial.folder.name, known.run_id, added)


def _ending_of(trial: Trial) -> dict[str, Any]:
    if trial.has_failed:
        return {
            "state": State.FAILED,
            "reason": "Imported from a trial that failed: see its error.txt.",
        }
    return {"state": State.FINISHED, "reason": "Imported from a trial folder."}


def new_run(user: User, project: Project, name: str, dump: Dump, **fields: Any) -> Run:
    spec = Spec(data := {"name": name} | dump.spec | {"name": name})
    seed = spec.get("debugging.seed")
    run = Run.objects.create(
        project=project,
        owner=user,
        name=spec.name,
        spec=data,
        algorithm=spec.get("algorithm", ""),
        env=spec.env[:200],
        seed=seed if isinstance(seed, int) and 0 <= seed <= MAX_SEED else 0,
        **fields,
    )
    indexing.index(run)
    indexing.add(run, {indexing.PARAMS: dump.params})
    audit.note(user, run.origin, run.label, project)
    return run


def _new_job(run: Run) -> Job:
    ended = {"state": State.FINISHED, "is_announced": True}
    return Job.objects.create(run=run, spec=run.spec, bundles=[], strategy="", **ended)


def _store(run: Run, results: Iterable[Iteration]) -> int:
    """Where a trial was restored and its iterations go back, the later ones are superseded."""
    job, added = run.job or _new_job(run), 0
    held: list[Iteration] = []
    for result in results:
        latest = held[-1] if held else run
        if (result.iteration, result.wall_time) == (latest.iteration, latest.wall_time):
            continue  # Tune writes a trial's last result twice.
        goes_back = result.iteration <= latest.iteration
        if goes_back or len(held) == _AT_ONCE:
            _write(run, job, held)
            held = []
        if goes_back:
            since = result.iteration - 1
            run.jobs.exclude(superseded_after__lte=since).update(superseded_after=since)
            job = _new_job(run)
        held.append(result)
        added += 1
    _write(run, job, held)
    return added


def _write(run: Run, job: Job, results: Sequence[Iteration]) -> None:
    if results:
        reporting.advanced(run, results)
        metrics.record(run, job, results)
        metrics.pack(job.pk)
