"""Writes the rows of a run that was made elsewhere: its settings and its iterations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.template.defaultfilters import pluralize

from rlweb.accounts import audit
from rlweb.accounts.models import Project, User
from rlweb.metrics import services as metrics
from rlweb.runs.models import Job, Run, State
from rlweb.runs.services import setting_values
from rlweb.scheduler import event_handlers
from trainer.conversion.dumps import Dump
from trainer.report.events import Iteration
from trainer.spec.fields.field_overrides import MAX_SEED, SEED
from trainer.spec.model import Spec
from trainer.spec.observations import NORMALIZE
from trainer.spec.paths import changed

_RESULTS_PER_WRITE = 1024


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
    lacks_env: bool = False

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
        advice = ". For a verdict, import it again with its environment." if self.lacks_env else ""
        return (", and ".join(parts) or "nothing new") + advice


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


def replace_settings(run: Run, dump: Dump) -> None:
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


def store(run: Run, results: Iterable[Iteration]) -> int:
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
