"""Changes a live run's stop conditions and settings, and records what its job makes of that."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Q

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.datasets.selectors import registered
from rlweb.packages.selectors import Stored
from rlweb.runs.models import LIVE, Change, Job, Run, State
from rlweb.runs.selectors import changes, resuming
from rlweb.runs.selectors.changes import APPLIED, PENDING, REFUSED
from rlweb.runs.services import checkpoints, setting_values
from rlweb.web.errors import Conflict
from trainer.report.events import Changed
from trainer.spec.changeable import Edit, value_of, with_value
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation import live_changes
from trainer.spec.validation.checking import check


@dataclass(frozen=True)
class Proposal:
    """A change that has been checked. That takes too long to be done under the write lock."""

    stop: Any
    config: Any
    spec: dict[str, Any]
    """The run's spec that it was checked against."""
    edits: list[Edit]
    warnings: dict[str, list[str]]
    """By path, why an edit may have no effect."""


def change(run: Run, by: User, stop: Any = None, config: Any = None) -> list[Change]:
    """Changes a live run, and returns the new records. Raises SpecError or Conflict.

    `stop` replaces its stop conditions, and `config` is laid over its settings.
    """
    return make(run, by, propose(run, stop, config))


def propose(run: Run, stop: Any = None, config: Any = None) -> Proposal:
    """Checks a change, and stores nothing. Raises SpecError or Conflict."""
    if reason := changes.why_nothing_changes(run):
        raise Conflict(reason)
    spec, trained, problems = run.parsed_spec, changes.trained_modules(run), Problems()
    of_stop = [] if stop is None else live_changes.stop_edits(spec, stop, problems)
    of_config = [] if config is None else live_changes.config_edits(spec, config, trained, problems)
    if of_stop and (reason := changes.why_stop_is_fixed(run) or _spent_at_its_start(run, of_stop)):
        problems.error("stop", reason)
    if of_config and (reason := changes.why_settings_are_fixed(run)):
        problems.error("config", reason)
    if (edits := of_stop + of_config) and not problems.errors:
        checking = partial(check, datasets=registered(run.project), packages=Stored(run.project))
        live_changes.check_edits(spec, edits, trained, checking, problems)
    if problems.errors:
        raise SpecError(problems.errors)
    return Proposal(stop, config, run.spec, edits, problems.warnings)


def _spent_at_its_start(run: Run, edits: list[Edit]) -> str:
    """Returns why a job that has yet to train would not begin, if a new limit is behind it."""
    is_waiting = run.state in (State.QUEUED, State.STARTING)
    if not (is_waiting and run.job and run.job.start_checkpoint):
        return ""
    new = (edit for edit in edits if edit.after is not None)
    limits = {edit.path.removeprefix("stop."): edit.after for edit in new}
    reached = resuming.reached_at(run.job.start_checkpoint, {"stop": limits})
    return f"It would stop at once. {reached} Raise that limit, or stop the run." if reached else ""


@transaction.atomic
def make(run: Run, by: User, proposal: Proposal) -> list[Change]:
    """Stores a proposal, which the run's job then gets. Raises SpecError or Conflict."""
    if not proposal.edits:
        return []
    # A job's report locks the job and then the run, and the other order could deadlock with it.
    list(Job.objects.filter(run=run, kind=Job.Kind.TRAIN, state__in=LIVE).select_for_update())
    checkpoints.lock(run)
    if run.spec != proposal.spec or changes.why_nothing_changes(run):
        proposal = propose(run, proposal.stop, proposal.config)
    job = run.job
    assert job
    _store_spec(run, live_changes.edited(run.parsed_spec, proposal.edits).to_data())
    # A job that has not been submitted is built with it. A script builds its own config.
    unsubmitted = Job.objects.filter(pk=job.pk, state=State.QUEUED, parent=None)
    is_built_in = bool(unsubmitted.update(spec=run.spec))
    Job.objects.filter(pk=job.pk).update(owes_changes=not is_built_in)
    made = Change.objects.bulk_create(
        Change(
            run=run,
            job=job,
            by=by.username,
            is_built_in=is_built_in,
            note=" ".join(proposal.warnings.get(edit.path, ())),
            **edit._asdict(),
        )
        for edit in proposal.edits
    )
    setting_values.index(run)
    if made:
        audit.note(by, "changed", f"{run.label}: {'; '.join(map(str, made))}", run.project)
    return made


def _store_spec(run: Run, spec: dict[str, Any]) -> None:
    run.spec = spec
    run.save(update_fields=["spec"])


def record_answer(job: Job, event: Changed) -> None:
    """Notes from when a change holds. One that the job refuses is taken out of the run's spec."""
    answered = job.changes.filter(pk=event.change, state=PENDING).first()
    if answered is None:
        return
    run = Run.objects.select_for_update(no_key=True).get(pk=answered.run_id)
    if event.refusal:
        answered.state, answered.note = REFUSED, event.refusal
        _take_back(run, answered)
    else:
        answered.state, answered.note = APPLIED, f"{answered.note} {event.note}".strip()
        answered.first_iteration = answered.iteration = event.iteration
        answered.env_steps = event.env_steps
    answered.save()
    shown = {"effective_config": event.config} if event.config else {}
    job.owes_changes = job.changes.filter(state=PENDING).exists()
    Job.objects.filter(pk=job.pk).update(owes_changes=job.owes_changes, **shown)
    setting_values.index(run)


def _take_back(run: Run, refused: Change) -> None:
    later = run.changes.filter(path=refused.path, module=refused.module, pk__gt=refused.pk)
    if following := later.first():
        following.before = refused.before
        following.save(update_fields=["before"])
    else:
        spec = with_value(run.parsed_spec, refused.path, refused.module, refused.before)
        _store_spec(run, spec.to_data())


def hold_from_start_of(job: Job, run: Run) -> None:
    """Notes that a job which has just been built has all changes so far from its first iteration.

    The run must have its progress as of that job's start.
    """
    first = run.iteration + 1
    built_in = job.changes.filter(state=PENDING, is_built_in=True)
    moved = run.changes.filter(Q(pk__in=built_in) | Q(iteration__gt=first))
    if moved.update(iteration=first, env_steps=run.env_steps):
        built_in.update(state=APPLIED, first_iteration=first)
        setting_values.index(run)


def drop_overruled(run: Run) -> None:
    """Refuses the new stop conditions that no job has had, if a resume has now set others."""
    pending = [change for change in run.changes.filter(state=PENDING) if change.is_stop]
    latest = {change.path: change.after for change in pending}
    overruled = [path for path in latest if latest[path] != value_of(run.parsed_spec, path)]
    note = "The run ended first, and was resumed with another limit."
    run.changes.filter(state=PENDING, path__in=overruled).update(state=REFUSED, note=note)
