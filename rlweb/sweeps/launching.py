"""Queues a sweep's runs, a few in each transaction. Drawing and checking hold no lock."""

from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F

from rlweb.accounts.selectors import can_work_in
from rlweb.cluster.placement import Node
from rlweb.runs.models import LIVE
from rlweb.runs.selectors import planning
from rlweb.runs.services import actions as runs
from rlweb.runs.services import setting_values
from rlweb.sweeps import confirming, searching, selectors
from rlweb.sweeps.models import Configuration, Sweep, Trial
from rlweb.web.errors import INPUT_ERRORS, Conflict, InvalidInput
from trainer.spec import sweeping
from trainer.spec.fields.field_overrides import MAX_SEED, SEED
from trainer.spec.paths import changed, values_of
from trainer.spec.validation.checking import Checked

SEED_SPACING = 100_003
"""The distance between the seeds of one configuration's runs."""
RUNS_PER_STEP = 10


def lock(sweep: Sweep) -> None:
    sweep.refresh_from_db(from_queryset=Sweep.objects.select_for_update())


def launch_some(sweep: Sweep) -> bool:
    """Queues a few of the sweep's runs.

    Returns False once there is no room for another run, or none left to launch.
    """
    if not _free_slots(sweep):
        return False
    configuration = _unlaunched(sweep) or _draw(sweep)
    if configuration is None:
        if _begin_confirming(sweep):
            return True
        finish_if_done(sweep)
        return False
    try:
        _enqueue(sweep, configuration, _checked(sweep, configuration))
    except (Conflict, PermissionDenied, *INPUT_ERRORS) as error:
        sweep.configurations.filter(pk=configuration.pk).update(
            error=str(error), seeds=F("launched")
        )
    return True


def _live_runs(sweep: Sweep) -> int:
    return selectors.runs_in(sweep).filter(state__in=LIVE).count()


def _free_slots(sweep: Sweep) -> int:
    return max(sweep.plan.max_concurrent - _live_runs(sweep), 0)


def _unlaunched(sweep: Sweep) -> Configuration | None:
    return sweep.configurations.filter(launched__lt=F("seeds")).first()


def _has_more_to_draw(sweep: Sweep) -> bool:
    return not sweep.is_stopped and sweep.configurations.count() < sweep.plan.configurations


def _draw(sweep: Sweep) -> Configuration | None:
    number = sweep.configurations.count()
    if sweep.is_stopped or number >= sweep.plan.configurations:
        return None
    drawn = {"values": searching.draw(sweep, number), "seeds": sweep.plan.seeds}
    with transaction.atomic():
        lock(sweep)
        if sweep.is_stopped:
            return None
        return sweep.configurations.get_or_create(number=number, defaults=drawn)[0]


def _is_done(sweep: Sweep) -> bool:
    return not (_live_runs(sweep) or _unlaunched(sweep) or _has_more_to_draw(sweep))


def _is_to_confirm(sweep: Sweep) -> bool:
    return bool(sweep.plan.options.confirm) and not (sweep.confirmation or sweep.is_stopped)


def _begin_confirming(sweep: Sweep) -> bool:
    """Adds the fresh seeds that the spec asks for, once all else is done. Tells whether it did."""
    if not (_is_to_confirm(sweep) and _is_done(sweep)):
        return False
    finalists = confirming.finalists_of(sweep)
    with transaction.atomic():
        lock(sweep)
        if _is_to_confirm(sweep) and _is_done(sweep):
            confirming.begin(sweep, finalists, sweep.plan.options.confirm)
    return True


def finish_if_done(sweep: Sweep) -> None:
    if _live_runs(sweep):
        return
    with transaction.atomic():
        lock(sweep)
        if _is_done(sweep) and not _is_to_confirm(sweep):
            sweep.is_live = False
            sweep.save(update_fields=["is_live"])


def _checked(sweep: Sweep, configuration: Configuration) -> Checked:
    """Checks the configuration's next run. Its other runs differ only in name and seed.

    A run that fitted the cluster as the sweep found it is queued even while a node is away.
    """
    if not can_work_in(sweep.owner, sweep.project):
        raise InvalidInput({"owner": ["Whoever launched the sweep has left its project."]})
    data = sweep.plan.spec_for(configuration.values)
    data = changed(data, _name_and_seed(sweep, configuration, configuration.launched))
    plan = planning.plan_if_idle(data, project=sweep.project)
    plan.checked.valid_spec()
    at_launch = replace(plan, nodes=[Node(**node) for node in sweep.nodes])
    if not at_launch.fits:
        planning.require_fit(plan, anyway=sweep.anyway)
    return plan.checked


@transaction.atomic
def _enqueue(sweep: Sweep, configuration: Configuration, checked: Checked) -> None:
    lock(sweep)
    configuration.refresh_from_db()
    count = min(configuration.seeds - configuration.launched, _free_slots(sweep), RUNS_PER_STEP)
    first = checked.valid_spec()
    for index in range(configuration.launched, configuration.launched + count):
        data = changed(first.to_data(), _name_and_seed(sweep, configuration, index))
        spec = replace(first, data=data)
        assert sweep.owner
        run = runs.enqueue(sweep.owner, replace(checked, spec=spec), sweep.project)
        Trial.objects.create(configuration=configuration, run=run)
        if variant := configuration.values.get(sweeping.VARIANT):
            setting_values.add(run, {sweeping.VARIANT: variant})
    configuration.launched += count
    configuration.save(update_fields=["launched"])


def _name_and_seed(sweep: Sweep, configuration: Configuration, index: int) -> dict[str, Any]:
    """Returns what sets the configuration's run with that index apart.

    Every configuration meets the same seeds.
    """
    first = values_of(sweep.plan.spec_for(configuration.values)).get(SEED)
    seed = (first if isinstance(first, int) else sweep.seed) + SEED_SPACING * index
    parts = [
        sweeping.label_of(configuration.values)[:60].strip(),
        f"seed {index + 1}" if configuration.seeds > 1 else "",
    ]
    suffix = ", ".join(filter(None, parts))
    name = ": ".join(filter(None, [sweep.name[:45].strip(), suffix]))
    return {"name": name, SEED: seed % (MAX_SEED + 1)}
