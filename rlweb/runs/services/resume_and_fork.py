"""Resuming a run, and forking one."""

from dataclasses import replace
from typing import Any

from django.conf import settings
from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.cluster import selectors as cluster
from rlweb.packages.selectors import Stored
from rlweb.runs.models import Checkpoint, Job, Run, State
from rlweb.runs.selectors import planning, quotas, resuming
from rlweb.runs.services import actions, changes, checkpoints, queueing, setting_values
from rlweb.web.errors import Conflict, InvalidInput
from trainer.spec.building.bundles import Demand, demand_of
from trainer.spec.model import Spec
from trainer.spec.paths import changed, spec_from, values_of
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.blocks import read_stop
from trainer.spec.validation.checking import Checked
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
    if last.parent_id and stop is None:
        advice = "Give stop conditions, or {} to train until it is stopped."
        raise SpecError({"stop": [f"Its script's own loop will not run, to end it. {advice}"]})
    spec = run.spec if stop is None else _with_stop(run.parsed_spec, stop)
    reached = resuming.reached_at(start, spec) if start else None
    is_at_its_end = start and start.iteration == run.iteration and run.state == State.FINISHED
    if is_at_its_end and spec == run.spec and not last.parent_id:
        reached = reached or run.reason
    if reached:
        raise SpecError({"stop": [f"It would stop at once. {reached} Raise or remove that limit."]})
    demand = _demand_apart_from_script(run, last) if last.parent_id else last.demand
    run.spec = spec
    run.save(update_fields=["spec"])
    changes.drop_overruled(run)
    setting_values.index(run)
    queueing.queue(run, demand, start)
    audit.note(by, "resumed", run.label, run.project)
    run.refresh_from_db()


def _demand_apart_from_script(run: Run, last: Job) -> Demand:
    """Returns the bundles for a script's run in a job of its own. Raises InvalidInput or Conflict.

    Within the script, the Algorithm's main process may have had no bundle, and a Tune trial had
    whatever the script asked for.
    """
    spec = run.parsed_spec
    if spec.built and spec.built.is_old_stack:
        raise Conflict(f"{run.name} is on RLlib's old API stack, so only its script can train it.")
    demand = demand_of(spec)
    main, *usual = demand.bundles
    held = [bundle for bundle in last.demand.bundles if bundle.role != main.role]
    if run.algorithm_name != run.algorithm and len(held) >= len(usual):
        demand = replace(demand, bundles=(main, *held))  # The user's class may compute its own.
    beyond = quotas.reasons_over_limit(run.project, quotas.needs_of(demand))
    plan = planning.Plan(
        Checked(spec=spec, demand=demand), cluster.nodes(), beyond_limit=beyond, packages=Stored()
    )
    try:
        planning.require_fit(plan, anyway=settings.RAY_AUTOSCALES)
    except InvalidInput as error:
        advice = "Apart from its script, its main process needs a CPU. Fork it to change a setting."
        raise InvalidInput({"bundles": [*error.errors["bundles"], advice]}) from None
    return demand


def _with_stop(spec: Spec, stop: Any) -> dict[str, Any]:
    problems = Problems()
    conditions = spec_from(read_stop(stop, problems)).get("stop", {})
    spec = replace(spec, data={**spec.data, "stop": conditions})
    if not spec.is_unread:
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
    values = values_of(edits, problems)
    if isinstance(modules := values.get("modules"), dict):
        merged = draft.get("modules", {}) | modules
        values["modules"] = {name: module for name, module in merged.items() if module is not None}
    if problems.errors:
        raise SpecError(problems.errors)
    return actions.launch(user, changed(draft, values), fork_of=start)[0]
