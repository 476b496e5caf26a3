"""Resuming a run, and forking one."""

from typing import Any

from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.runs.models import Checkpoint, Run, State
from rlweb.runs.selectors import resuming
from rlweb.runs.services import actions, checkpoints, queueing, setting_values
from rlweb.web.errors import Conflict, InvalidInput
from trainer.spec.model import Spec
from trainer.spec.paths import changed, spec_from, values_of
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.blocks import read_stop
from trainer.spec.validation.metrics import check_stop


@transaction.atomic
def resume(run: Run, by: User, stop: Any = None, start: Checkpoint | None = None) -> None:
    """Queues a run that has ended again.

    `stop` replaces its stop conditions. Raises SpecError, InvalidInput or Conflict.
    """
    checkpoints.lock(run)
    last = run.job
    if not run.is_launched:
        raise Conflict(f"{run.name} was not launched here, so it cannot be resumed. Clone it.")
    if run.is_live or last is None:
        raise Conflict(f"{run.name} has not ended, so there is nothing to resume.")
    if start:
        checkpoints.hold(start)
    if start and start.is_superseded:
        raise InvalidInput({"checkpoint": ["It has been superseded. Fork it instead."]})
    start = start or resuming.start_of(run)
    spec = run.spec if stop is None else _with_stop(run.spec, stop)
    reached = resuming.reached_at(start, spec) if start else None
    is_at_its_end = start and start.iteration == run.iteration and run.state == State.FINISHED
    if is_at_its_end and spec == run.spec:
        reached = reached or run.reason
    if reached:
        raise SpecError({"stop": [f"It would stop at once. {reached} Raise or remove that limit."]})
    run.spec = spec
    run.save(update_fields=["spec"])
    setting_values.index(run)
    queueing.queue(run, last.demand, start)
    audit.note(by, "resumed", run.label, run.project)
    run.refresh_from_db()


def _with_stop(data: dict[str, Any], stop: Any) -> dict[str, Any]:
    problems = Problems()
    spec = Spec(data | {"stop": spec_from(read_stop(stop, problems)).get("stop", {})})
    check_stop(spec, (), problems)
    if problems.errors:
        raise SpecError(problems.errors)
    return spec.to_data()


def fork(user: User, start: Checkpoint, edits: dict[str, Any]) -> Run:
    """Launches a new run from a checkpoint.

    `edits` is a part of a spec, or `{spec}` for a whole one. In a part, null removes.

    Settings are changed one by one, and modules by name. `stop` and `mapping` are replaced whole.
    """
    if list(edits) == ["spec"]:
        return actions.launch(user, edits["spec"], fork_of=start)[0]
    draft = resuming.fork_spec(start)
    for key, value in edits.items():
        if value is None or key == "stop":
            draft.pop(key, None)
    problems = Problems()
    changes = values_of(edits, problems)
    if isinstance(modules := changes.get("modules"), dict):
        merged = draft.get("modules", {}) | modules
        changes["modules"] = {name: module for name, module in merged.items() if module is not None}
    if problems.errors:
        raise SpecError(problems.errors)
    return actions.launch(user, changed(draft, changes), fork_of=start)[0]
