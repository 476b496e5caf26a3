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
from trainer.spec.paths import spec_from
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


def fork_as_asked(user: User, run: Run, body: dict[str, Any]) -> Run:
    """Launches a new run from another. Raises SpecError, InvalidInput or Conflict.

    It starts from the checkpoint whose id is `checkpoint`, from the latest, or with `weights`
    "fresh" from none. The rest of `body` is as the `edits` of `fork`.
    """
    edits = dict(body)
    chosen = resuming.chosen_checkpoint(run, edits.pop("checkpoint", None))
    weights = edits.pop("weights", None)
    if weights not in (None, "fresh") or (weights and chosen):
        raise InvalidInput({"weights": ["Give either a checkpoint, or the word fresh here."]})
    if weights:
        is_whole = list(edits) == ["spec"]
        data = edits["spec"] if is_whole else resuming.edited(resuming.fresh_spec(run), edits)
        return actions.launch(user, data, project=run.project, clone_of=run)[0]
    start = chosen or resuming.start_of(run)
    if start is None:
        raise Conflict(f"{run.name} has no checkpoint to fork.")
    return fork(user, start, edits)


def fork(user: User, start: Checkpoint, edits: dict[str, Any]) -> Run:
    """Launches a new run from a checkpoint.

    `edits` is a part of a spec, as `resuming.edited` takes it, or `{spec}` for a whole one.
    """
    is_whole = list(edits) == ["spec"]
    data = edits["spec"] if is_whole else resuming.edited(resuming.fork_spec(start), edits)
    return actions.launch(user, data, fork_of=start)[0]
