"""Reads a run's diagnosis, and turns its fixes into what the fork route takes."""

from typing import Any

from rlweb.alerts import history
from rlweb.alerts.diagnosis import Check, Diagnosis, diagnose
from rlweb.metrics.selectors import excerpt_of, names_of
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import resuming
from rlweb.runs.selectors.retention import standings_of
from rlweb.web.errors import Conflict
from trainer.spec.paths import spec_from, values_of
from trainer.spec.validation.sources import can_override


def history_of(run: Run) -> history.History:
    metrics = [*history.AXES, *filter(history.is_read, names_of(run).values())]
    start = run.forked_from.progress if run.forked_from else {}
    inherited = {axis: start[axis] for axis in ("iteration", *history.AXES) if axis in start}
    series = excerpt_of(run, metrics)
    return history.History(run.parsed_spec, _settings_of(run), series, run.is_zero_sum, inherited)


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
    start = None if fix.start == "fresh" else _checkpoint_for(run, is_best=fix.start == "best")
    if not (fix.changes or start):
        return None
    name = f"{run.name.partition(', with a fix for ')[0][:80]}, with a fix for {check.kind.name}"
    weights = {"checkpoint": start.pk} if start else {"weights": "fresh"}
    return {**weights, "name": name, **spec_from(fix.changes)}


def _can_be_repeated(run: Run) -> bool:
    try:
        resuming.fresh_spec(run)
    except Conflict:
        return False
    return True


def _checkpoint_for(run: Run, *, is_best: bool) -> Checkpoint | None:
    """Returns the latest, or the best if a later one is worse."""
    for standing in standings_of(run):
        if (standing.rank == 1 and not standing.is_latest) if is_best else standing.is_latest:
            return standing.checkpoint
    return None
