"""Where a resume or a fork starts, and with what progress and stop conditions."""

import copy
import math
from typing import Any

from rlweb.runs.models import PROGRESS, Checkpoint, Run
from rlweb.runs.selectors import changes, scores
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, latest_checkpoint_of
from rlweb.runs.selectors.cloning import spec_to_repeat
from rlweb.web.errors import InvalidInput
from trainer.spec.blocks import stopping
from trainer.spec.model import Spec
from trainer.spec.paths import changed, values_of
from trainer.spec.problems import Problems, SpecError
from trainer.spec.validation.module_overrides import as_trained


def reached_at(checkpoint: Checkpoint, spec: dict[str, Any]) -> str | None:
    """Describes the spec's stop condition that already holds at the checkpoint, if one does."""
    return stopping.reached(spec.get("stop", {}), scores.for_stopping(checkpoint))


def progress_at(run: Run, start: Checkpoint | None) -> dict[str, Any]:
    """Returns the run's progress fields as they are at its starting checkpoint.

    A fork has its parent's iteration, steps, time and pool, and its own episodes.
    """
    saved = start.progress if start else {}
    is_own = start is not None and start.job.run_id == run.pk
    carried = PROGRESS if is_own else ("iteration", "env_steps", "wall_time")
    blank = Run()
    pool = saved.get("pool", [])[: len(run.parsed_spec.snapshots)]
    blanks = {name: getattr(blank, name) for name in PROGRESS}
    return blanks | {name: saved[name] for name in carried if name in saved} | {"pool": pool}


def start_of(run: Run) -> Checkpoint | None:
    """Returns the checkpoint that a resume begins at by default, or None for the very start."""
    return latest_checkpoint_of(run) or run.forked_from


def chosen_checkpoint(run: Run, pk: object) -> Checkpoint | None:
    """Returns the run's checkpoint with this id, or None for no id. Raises InvalidInput."""
    if pk in (None, ""):
        return None
    for checkpoint in checkpoints_of_run(run):
        if str(checkpoint.pk) == str(pk):
            return checkpoint
    raise InvalidInput(
        {"checkpoint": [f"Run {run.pk} has no checkpoint with this id. It may have been deleted."]}
    )


def further_stop(start: Checkpoint, stop: dict[str, Any]) -> dict[str, Any]:
    """Returns stop conditions that let training go on from the checkpoint.

    Each budget that is spent is granted once more, and a goal that is reached is dropped.
    """
    further = {}
    for name, limit in stop.items():
        if not reached_at(start, {"stop": {name: limit}}):
            further[name] = limit
        elif name in stopping.BUDGETS:
            further[name] = math.ceil(start.progress[stopping.CONDITIONS[name].metric] + limit)
    return further


def fork_spec(start: Checkpoint) -> dict[str, Any]:
    """Returns the draft of a fork, before any edit. Raises Conflict if no spec can train it."""
    run = copy.copy(start.run)
    run.spec = dict(changes.spec_at(start, run.parsed_spec).data)
    named = {"name": f"{run.name[:90]}, forked at {start.iteration:,}"}
    stop = further_stop(start, run.spec.get("stop", {}))
    data = spec_to_repeat(run) if run.parsed_spec.has_source else as_trained(run.spec)
    return Spec(data | named | {"stop": stop}).to_data()


def fresh_spec(run: Run) -> dict[str, Any]:
    """Returns the draft that trains a run again from fresh weights. Raises Conflict."""
    data = spec_to_repeat(run) if run.parsed_spec.has_source else as_trained(run.spec)
    if steps := steps_in_script(run):
        return Spec(data | {"stop": {"env_steps": steps}}).to_data()
    return data


def steps_in_script(run: Run) -> int:
    """Returns the env steps after which a script's own loop ended the run, or else 0.

    Such a run has no stop condition, so a run that repeats it takes these for its budget.
    """
    has_ended_in_script = run.job and run.job.parent_id and not run.is_live
    return run.env_steps if has_ended_in_script and not run.spec.get("stop") else 0


def edited(draft: dict[str, Any], edits: dict[str, Any]) -> dict[str, Any]:
    """Returns the draft with a part of a spec laid over it. Raises SpecError.

    Settings are changed one by one, and modules by name. `stop` and `mapping` are replaced whole,
    and null removes.
    """
    draft = {
        key: value
        for key, value in draft.items()
        if key not in edits or not (edits[key] is None or key == "stop")
    }
    problems = Problems()
    changes = values_of(edits, problems)
    if isinstance(modules := changes.get("modules"), dict):
        merged = draft.get("modules", {}) | modules
        changes["modules"] = {name: module for name, module in merged.items() if module is not None}
    if problems.errors:
        raise SpecError(problems.errors)
    return changed(draft, changes)
