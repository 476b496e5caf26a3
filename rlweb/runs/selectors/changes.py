"""What can change in a live run, and what its changes have made of its spec at each point."""

from collections.abc import Callable, Iterable
from typing import Any

from rlweb.runs.models import Change, Checkpoint, Job, Run, State
from trainer.report import calls
from trainer.spec.changeable import with_value
from trainer.spec.fitting import SINGLE_MODULE
from trainer.spec.model import Spec

CHANGED = "changed"
"""The setting by which search counts a run's changes. The earlier values are under it."""
PENDING, APPLIED, REFUSED = Change.State.PENDING, Change.State.APPLIED, Change.State.REFUSED


def why_nothing_changes(run: Run) -> str:
    """Returns why the run takes no change now, or an empty string if it takes some."""
    job = run.job
    if not run.is_launched:
        return f"{run.name} was not launched here, so rlweb cannot change it. Clone it."
    if not run.is_live or job is None:
        return f"{run.name} has ended. Resume it with other stop conditions, or fork it."
    if job.state == State.STOPPING and not job.is_paused:
        return f"{run.name} is stopping. Then resume it with other stop conditions, or fork it."
    if run.parsed_spec.is_unread:
        return "Its config is still being read. Try again once that is done."
    if job.parent_id and (job.is_in_trial or hasattr(run, "trial")):
        return "Tune decides what its trials train with, and when they end. Fork the run instead."
    if run.built.get("is_old_stack"):
        return "It is on RLlib's old API stack, so only its script can change it."
    return ""


def why_stop_is_fixed(run: Run) -> str:
    if run.job and run.job.parent_id:
        return "Its script's own loop decides when it ends. Stop it, or resume it afterwards."
    return ""


def why_settings_are_fixed(run: Run) -> str:
    if hasattr(run, "trial"):
        return "Its sweep ranks it by the settings that it began with. Fork it to change one."
    return ""


def trained_modules(run: Run) -> list[str]:
    """Returns the names of the modules that learn, as far as they are known."""
    spec = run.parsed_spec
    modules = run.modules if spec.is_multi_agent else [SINGLE_MODULE]
    return [name for name in modules if spec.module(name).kind == "trained"]


def owed_to(job: Job) -> list[calls.Change]:
    """Returns the changes that the job has yet to answer. Usually that takes no query."""
    owed = job.changes.filter(state=PENDING, is_built_in=False) if job.owes_changes else ()
    return [calls.Change(id=c.pk, path=c.path, module=c.module, value=c.after) for c in owed]


def spec_at(checkpoint: Checkpoint, spec: Spec | None = None) -> Spec:
    """Returns the spec, by default its job's, with the settings as the checkpoint was trained."""

    def had_held(change: Change) -> bool:
        if change.state != APPLIED or change.job_id != checkpoint.job_id:
            return change.job_id < checkpoint.job_id
        return (change.first_iteration or 0) <= checkpoint.iteration

    changes = Change.objects.filter(run=checkpoint.job.run_id)
    return _with_only(had_held, changes, spec or checkpoint.job.parsed_spec)


def spec_in_force(run: Run, changes: Iterable[Change]) -> Spec:
    """Returns the run's spec without the new settings that no job has confirmed."""
    return _with_only(lambda change: change.state == APPLIED, changes, run.parsed_spec)


def _with_only(holds: Callable[[Change], bool], changes: Iterable[Change], spec: Spec) -> Spec:
    values: dict[tuple[str, str], Any] = {}
    for change in changes:
        if change.state != REFUSED and not change.is_stop:
            key = (change.path, change.module)
            values[key] = change.after if holds(change) else values.get(key, change.before)
    for (path, module), value in values.items():
        spec = with_value(spec, path, module, value)
    return spec


def made_in_training(run: Run, changes: Iterable[Change]) -> list[Change]:
    """Returns the applied changes that came after the run had trained for an iteration or more."""
    return [
        change
        for change in changes
        if change.iteration
        and change.iteration > (run.forked_from.iteration if run.forked_from else 0) + 1
    ]


def marks_of(run: Run) -> list[dict[str, Any]]:
    """Returns a mark for the charts at each iteration from which some changes hold."""
    marks: dict[int | None, dict[str, Any]] = {}
    for change in made_in_training(run, run.changes.all()):
        place = {"iteration": change.iteration, "env_steps": change.env_steps}
        name = change.path if change.is_stop else change.path.partition(".")[2]
        described = {"name": name, "text": f"{change}, by {change.by}"}
        marks.setdefault(change.iteration, {**place, "changes": []})["changes"].append(described)
    return list(marks.values())
