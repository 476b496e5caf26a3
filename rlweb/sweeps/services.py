"""Launches a sweep, and moves it on. A pass may be repeated or cut short; the next carries on."""

import math
import secrets
from dataclasses import asdict
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import F

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import can_work_in
from rlweb.packages.services import refresh_named_in
from rlweb.runs.selectors import command_lines, planning
from rlweb.runs.services import actions as runs
from rlweb.runs.services import deletion, lifecycle
from rlweb.sweeps import confirming, launching, leaderboard, pruning, selectors
from rlweb.sweeps.launching import lock
from rlweb.sweeps.models import Sweep
from rlweb.web.errors import Conflict, InvalidInput
from rlweb.web.passes import DeferredErrors, in_steps
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.blocks.sweep_options import MAX_RUNS
from trainer.spec.fields.field_overrides import SEED
from trainer.spec.paths import changed

RUNS_IN_REQUEST = 100
"""Up to this many runs are queued before a request is answered. More are left to the worker."""


def launch(
    user: User, data: Any, *, project: Project | None = None, anyway: bool = False
) -> tuple[Sweep, planning.Plan]:
    """Launches a sweep.

    Raises SpecError for an invalid spec, and InvalidInput if one of its runs can never fit.
    """
    project = project_for(user, project)
    refresh_named_in(data, user, project)
    plan = planning.plan(data, project=project)
    spec = plan.checked.valid_spec()
    package = plan.checked.package
    planning.require_fit(plan, anyway=anyway)
    pinned = planning.pinned_to_its_code(plan.checked)
    command_lines.require_permitted(user, pinned["spec"], pinned["snapshot"])
    seed = spec.get(SEED)
    sweep = Sweep.objects.create(
        project=project,
        owner=user,
        name=spec.name,
        spec=changed(data, {PACKAGE: package.pin}) if package else data,
        seed=secrets.randbelow(10**9) if seed is None else seed,
        anyway=anyway,
        nodes=[asdict(node) for node in plan.nodes],
    )
    audit.note(user, "launched", sweep.label, project)
    _begin(sweep, sweep.plan.runs)
    return sweep, plan


def _begin(sweep: Sweep, new_runs: int) -> None:
    if min(new_runs, sweep.plan.max_concurrent) <= RUNS_IN_REQUEST:
        in_steps(partial(launching.launch_some, sweep), math.inf)
    else:
        lifecycle.nudge("rlweb.sweeps.tasks.advance")


def advance_all() -> None:
    with DeferredErrors() as errors:
        for sweep in Sweep.objects.filter(is_live=True).order_by("pk"):
            with errors.catching(sweep.label):
                if sweep.tune:
                    _end_with_its_script(sweep)
                    continue
                if sweep.plan.options.early_stopping and not sweep.confirmation:
                    pruning.prune(sweep)
                in_steps(partial(launching.launch_some, sweep))


def _end_with_its_script(sweep: Sweep) -> None:
    """Tune draws, prunes and ends its own experiment, unless its script dies first."""
    if not (sweep.script_job and sweep.script_job.is_live):
        Sweep.objects.filter(pk=sweep.pk, is_live=True).update(is_live=False, is_stopped=True)


@transaction.atomic
def stop(sweep: Sweep, by: User) -> None:
    lock(sweep)
    if not sweep.is_live:
        return
    sweep.is_stopped = True
    sweep.save(update_fields=["is_stopped"])
    sweep.configurations.update(seeds=F("launched"))
    runs.stop_all(selectors.runs_in(sweep), by, f"Its sweep was stopped by {by}.")
    audit.note(by, "stopped", sweep.label, sweep.project)
    if not sweep.tune:
        launching.finish_if_done(sweep)


def add_seeds(sweep: Sweep, by: User, seeds: int, number: int | None = None) -> None:
    """Adds seeds to the configuration with this number, or else to each environment's best.

    Raises InvalidInput or Conflict.
    """
    _refuse_if_tunes(sweep)
    chosen = [
        standing.configuration.pk
        for standing in leaderboard.standings_of(sweep)
        if (standing.rank == 1 if number is None else standing.configuration.number == number)
    ]
    if not chosen:
        raise Conflict("No such configuration has a score yet.")
    with transaction.atomic():
        lock(sweep)
        _reopen(sweep, by, seeds * len(chosen), f"{seeds} more seeds")
        sweep.configurations.filter(pk__in=chosen).update(seeds=F("seeds") + seeds, error="")
    _begin(sweep, seeds * len(chosen))


def confirm(sweep: Sweep, by: User, seeds: int) -> None:
    """Runs each environment's best two on fresh seeds. Raises InvalidInput or Conflict."""
    _refuse_if_tunes(sweep)
    finalists = confirming.finalists_of(sweep)
    new_runs = seeds * sum(map(len, finalists))
    with transaction.atomic():
        lock(sweep)
        if sweep.is_live:
            raise Conflict(f"{sweep.name} has not ended, so it has no winner yet.")
        if not finalists:
            raise Conflict("No configuration has won against another.")
        _reopen(sweep, by, new_runs, f"{seeds} fresh seeds")
        confirming.begin(sweep, finalists, seeds)
    _begin(sweep, new_runs)


def _refuse_if_tunes(sweep: Sweep) -> None:
    if sweep.tune:
        raise Conflict("Its script's Tune experiment made its runs. Clone one to run more seeds.")


def _reopen(sweep: Sweep, by: User, new_runs: int, what: str) -> None:
    planned = sum(sweep.configurations.values_list("seeds", flat=True))
    if planned + new_runs > MAX_RUNS:
        raise InvalidInput({"seeds": [f"A sweep has at most {MAX_RUNS:,} runs."]})
    audit.note(by, "launched", f"{what} of {sweep.label}", sweep.project)
    sweep.is_live = True
    sweep.owner = sweep.owner if can_work_in(sweep.owner, sweep.project) else by
    sweep.save(update_fields=["is_live", "owner"])


@transaction.atomic
def delete(sweep: Sweep, by: User) -> None:
    """Deletes a sweep with its runs, all or none. Raises Conflict."""
    lock(sweep)
    if sweep.is_live:
        raise Conflict(f"{sweep.name} has not ended. Stop it first.")
    sweep.kept_until = deletion.delete_all(selectors.runs_in(sweep))
    audit.note(by, "deleted", sweep.label, sweep.project)
    sweep.save(update_fields=["kept_until"])
