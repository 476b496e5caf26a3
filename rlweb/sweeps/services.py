"""Launches a sweep, and moves it on. A pass may be repeated or cut short; the next carries on."""

import logging
import secrets
from statistics import fmean
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F

from rlweb.accounts import audit
from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import can_work_in
from rlweb.packages.services import refresh_named_in
from rlweb.runs import indexing, planning
from rlweb.runs import services as runs
from rlweb.runs.models import LIVE
from rlweb.sweeps import searching, selectors
from rlweb.sweeps.models import Configuration, Sweep, Trial
from rlweb.web.errors import Conflict
from trainer.spec import sweeping
from trainer.spec.code import PACKAGE
from trainer.spec.paths import changed, values_of
from trainer.spec.problems import SpecError
from trainer.spec.table import MAX_SEED, SEED

SEED_SPACING = 100_003
"""An env runner's seed is the run's plus its index, so near seeds would share environments."""


def launch(
    user: User, data: Any, *, project: Project | None = None, anyway: bool = False
) -> tuple[Sweep, planning.Plan]:
    """Raises SpecError for an invalid spec, or one with a value that can never fit."""
    refresh_named_in(data, user, project := project_for(user, project))
    plan = planning.plan(data, project=project)
    spec, package = plan.checked.valid_spec(), plan.checked.package
    runs.require_fit(plan, anyway=anyway)
    seed = spec.get(SEED)
    sweep = Sweep.objects.create(
        project=project,
        owner=user,
        name=spec.name,
        spec=changed(data, {PACKAGE: package.pin}) if package else data,
        seed=secrets.randbelow(10**9) if seed is None else seed,
        anyway=anyway,
    )
    audit.note(user, "launched", sweep.label, project)
    advance(sweep)
    return sweep, plan


def advance_all() -> None:
    for sweep in Sweep.objects.filter(is_live=True):
        try:
            advance(sweep)
        except Exception:  # One sweep's fault must not hold up the others.
            logging.getLogger(__name__).exception("Sweep %d cannot go on.", sweep.pk)


def advance(sweep: Sweep) -> None:
    if sweep.plan.options.early_stopping:
        _prune(sweep)
    while _launch_next(sweep):
        pass


def _lock(sweep: Sweep) -> None:
    sweep.refresh_from_db(from_queryset=Sweep.objects.select_for_update())


@transaction.atomic
def _launch_next(sweep: Sweep) -> bool:
    """False once there is no room for another run, or none left to launch."""
    _lock(sweep)
    live, drawn = (
        selectors.runs_in(sweep).filter(state__in=LIVE).count(),
        sweep.configurations.count(),
    )
    if live >= sweep.plan.max_concurrent:
        return False
    next_up = sweep.configurations.filter(launched__lt=F("seeds")).first()
    if next_up is None and drawn < sweep.plan.configurations and not sweep.is_stopped:
        values = searching.draw(sweep, drawn)
        next_up = sweep.configurations.create(number=drawn, values=values, seeds=sweep.plan.seeds)
    if next_up is None:
        if not live:
            sweep.is_live = False
            sweep.save(update_fields=["is_live"])
        return False
    try:
        if not (sweep.owner and can_work_in(sweep.owner, sweep.project)):
            raise SpecError({"owner": ["Whoever launched the sweep has left its project."]})
        run, _ = runs.launch(
            sweep.owner, _spec_of(sweep, next_up), project=sweep.project, anyway=sweep.anyway
        )
    except (SpecError, Conflict, PermissionDenied) as error:
        next_up.error, next_up.seeds = str(error), next_up.launched
    else:
        Trial.objects.create(configuration=next_up, run=run)
        if variant := next_up.values.get(sweeping.VARIANT):
            indexing.add(run, {sweeping.VARIANT: variant})
        next_up.launched += 1
    next_up.save()
    return True


def _spec_of(sweep: Sweep, configuration: Configuration) -> dict[str, Any]:
    """Of its next run. Every configuration meets the same seeds."""
    data, index = sweep.plan.spec_for(configuration.values), configuration.launched
    first = values_of(data).get(SEED)
    seed = ((first if isinstance(first, int) else sweep.seed) + SEED_SPACING * index) % (
        MAX_SEED + 1
    )
    parts = [
        sweeping.label_of(configuration.values)[:60],
        f"seed {index + 1}" * (configuration.seeds > 1),
    ]
    name = ": ".join(filter(None, [sweep.name[:45], ", ".join(filter(None, parts))]))
    return changed(data, {"name": name, SEED: seed})


@transaction.atomic
def _prune(sweep: Sweep) -> None:
    """A configuration is at a rung once enough of its runs have begun, and all of those are."""
    _lock(sweep)
    assert sweep.plan.budget
    axis, budget = sweep.plan.budget
    every = list(sweep.configurations.prefetch_related("trials__run"))
    for each in (each for each in every if not each.is_pruned):
        begun = [trial.run for trial in each.trials.all() if trial.run.iteration]
        heard = sum(bool(t.run.iteration) or not t.run.is_live for t in each.trials.all())
        if heard < min(each.seeds, max(2, each.seeds / 2)):  # One seed may be unlucky.
            continue
        for share in searching.RUNGS[len(each.rungs) :]:
            if any(run.is_live and getattr(run, axis) < share * budget for run in begun):
                break
            found = (
                selectors.score_at(run, sweep.plan.options.metric, axis, share * budget)
                for run in begun
            )
            if not (scores := [score for score in found if score is not None]):
                break
            each.rungs = [*each.rungs, fmean(scores)]
            has_more = each.launched < each.seeds or any(
                trial.run.is_live for trial in each.trials.all()
            )
            if has_more and searching.should_prune(
                sweep, each, [other for other in every if other != each]
            ):
                each.is_pruned, each.seeds = True, each.launched
                for trial in each.trials.all():
                    runs.stop(
                        trial.run,
                        None,
                        reason=f"Stopped early: others did better at {share:.0%} of the budget.",
                    )
            each.save()
            if each.is_pruned:
                break


@transaction.atomic
def stop(sweep: Sweep, by: User) -> None:
    _lock(sweep)
    if not sweep.is_live:
        return
    sweep.is_stopped = True
    sweep.save(update_fields=["is_stopped"])
    sweep.configurations.update(seeds=F("launched"))
    for run in selectors.runs_in(sweep).filter(state__in=LIVE):
        runs.stop(run, by, reason=f"Its sweep was stopped by {by}.")
    audit.note(by, "stopped", sweep.label, sweep.project)
    _launch_next(sweep)


def add_seeds(sweep: Sweep, by: User, seeds: int, number: int | None = None) -> None:
    """To the configuration with that number, or else each environment's best.

    Raises SpecError or Conflict.
    """
    with transaction.atomic():
        _lock(sweep)
        standings = selectors.standings_of(sweep)
        chosen = [
            each.configuration.pk
            for each in standings
            if (each.rank == 1 if number is None else each.configuration.number == number)
        ]
        if not chosen:
            raise Conflict("No such configuration has a score yet.")
        if sum(s.configuration.seeds for s in standings) + seeds * len(chosen) > sweeping.MAX_RUNS:
            raise SpecError({"seeds": [f"A sweep has at most {sweeping.MAX_RUNS:,} runs."]})
        sweep.configurations.filter(pk__in=chosen).update(seeds=F("seeds") + seeds, error="")
        audit.note(by, "launched", f"{seeds} more seeds of {sweep.label}", sweep.project)
        sweep.is_live = True
        sweep.owner = sweep.owner if can_work_in(sweep.owner, sweep.project) else by
        sweep.save(update_fields=["is_live", "owner"])
    advance(sweep)


@transaction.atomic
def delete(sweep: Sweep, by: User) -> None:
    """With its runs, all or none. Raises Conflict."""
    _lock(sweep)
    if sweep.is_live:
        raise Conflict(f"{sweep.name} has not ended. Stop it first.")
    for run in selectors.runs_in(sweep):
        runs.delete(run, by)
    audit.note(by, "deleted", sweep.label, sweep.project)
    sweep.delete()
