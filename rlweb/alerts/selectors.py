"""Reads a run's diagnosis, and turns its fixes into what the fork route takes."""

from typing import Any

from rlweb.alerts import history
from rlweb.alerts.diagnosis import Check, Diagnosis, diagnose
from rlweb.alerts.fixes import Fix
from rlweb.metrics.selectors import Series, excerpt_of, names_of
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import resuming
from rlweb.runs.selectors.retention import standings_of
from rlweb.web.errors import Conflict
from trainer.spec.paths import spec_from, values_of
from trainer.spec.validation.sources import can_override


def history_of(run: Run) -> history.History:
    metrics = [*history.AXES, *filter(history.is_read, names_of(run).values())]
    series, job = excerpt_of(run, metrics), run.job
    applied = run.changes.exclude(iteration=None).values_list("path", "module", "iteration")
    shapes = [shape for layers in job.layers.values() for shape in layers.values()] if job else []
    return history.History(
        run.parsed_spec,
        _settings_of(run),
        series,
        run.is_zero_sum,
        start=_start_of(run, series),
        has_own_loop=not run.is_launched or bool(job and job.parent_id),
        has_convolutions=any(len(shape) > 2 for shape in shapes),
        changed_at={(path, module): iteration or 0 for path, module, iteration in applied},
    )


def _start_of(run: Run, series: Series) -> dict[str, float]:
    """Returns the counts of a fork's checkpoint, or of one that a script has restored."""
    if run.forked_from:
        saved = run.forked_from.progress
        return {axis: saved[axis] for axis in ("iteration", *history.AXES) if axis in saved}
    iterations, _ = series["env_steps"]
    if not len(iterations) or iterations[0] <= 1:
        return {}
    return {"iteration": iterations[0], **{axis: series[axis][1][0] for axis in history.AXES}}


def _settings_of(run: Run) -> dict[str, Any]:
    """Returns the values in force. RLlib's defaults are not asked for, as that would import it."""
    if run.is_launched:
        defaults = values_of({"config": run.job.effective_config}) if run.job else {}
    else:
        defaults = dict(run.setting_values.exclude(number=None).values_list("path", "number"))
    return defaults | run.parsed_spec.values


def diagnosis_of(run: Run) -> Diagnosis:
    return diagnose(history_of(run), run)


def fix_of(run: Run, check: Check) -> dict[str, Any] | None:
    """Returns the body for the run's fork route that applies the finding's fix, if it has one."""
    fix, spec = check.outcome.fix, run.parsed_spec
    if fix is None or not run.is_launched or (spec.built and spec.built.is_old_stack):
        return None
    if spec.has_source and not (all(map(can_override, fix.changes)) and _can_be_repeated(run)):
        return None
    start = _checkpoint_for(run, fix)
    if not (fix.changes or start):
        return None
    name = f"{run.name.partition(', with a fix for ')[0][:80]}, with a fix for {check.kind.name}"
    weights = {"checkpoint": start.pk} if start else {"weights": "fresh"}
    steps = resuming.steps_in_script(run)
    budget = {"stop": {"env_steps": start.env_steps + steps}} if start and steps else {}
    return {**weights, "name": name, **budget, **spec_from(fix.changes)}


def _can_be_repeated(run: Run) -> bool:
    try:
        resuming.fresh_spec(run)
    except Conflict:
        return False
    return True


def _checkpoint_for(run: Run, fix: Fix) -> Checkpoint | None:
    """Returns the checkpoint that the fix asks for, or None for fresh weights."""
    for standing in () if fix.start == "fresh" else standings_of(run):
        is_wanted = standing.rank == 1 if fix.start == "best" else standing.is_latest
        if is_wanted and standing.checkpoint.iteration <= fix.sound_until:
            return standing.checkpoint
    return None
