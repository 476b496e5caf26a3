"""Deletes runs in two parts: they vanish at once, and their rows are removed a batch at a time.

Millions of episodes in one transaction would hold SQLite's lock while other runs wait to report.
"""

from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter

from django.db import models, transaction
from django.db.models import Q, QuerySet

from rlweb.runs import files
from rlweb.runs.models import LIVE, Checkpoint, Job, Run
from rlweb.web.errors import Conflict

BATCH_ROWS = 2000


def reasons_against(runs: QuerySet[Run]) -> list[str]:
    """Returns why each of these runs that cannot be deleted cannot."""
    live = Job.objects.filter(state__in=LIVE)
    suspects = runs.filter(
        Q(state__in=LIVE)
        | Q(pk__in=live.values("run"))
        | Q(pk__in=live.values("borrowed__job__run"))
        | Q(pk__in=Run.objects.values("forked_from__job__run"))
    )
    return [reason for run in suspects if (reason := _reason_against(run))]


def _reason_against(run: Run) -> str:
    if run.is_live:
        return f"{run.name} has not ended. Stop it first."
    if run.jobs.filter(state__in=LIVE).exists():
        return f"A checkpoint of {run.name} is being played, exported or served. Stop that first."
    if job := Job.objects.filter(borrowed__job__run=run, state__in=LIVE).first():
        return f"Run {job.run_id} has not ended, and takes weights from {run.name}."
    if fork := Run.objects.filter(forked_from__job__run=run).first():
        return f"Run {fork.pk} is a fork of {run.name}. Delete the fork first."
    return ""


@transaction.atomic
def delete_all(runs: QuerySet[Run]) -> None:
    """Deletes all of these runs or none. Raises Conflict."""
    locked = list(runs.select_for_update(of=["self"], no_key=True).only("pk").order_by("pk"))
    doomed = Run.with_deleted.filter(pk__in=[run.pk for run in locked])
    if reasons := reasons_against(doomed):
        raise Conflict(reasons[0])
    _hide(doomed)
    if len(locked) == 1:
        remove_some(doomed)  # That is all it takes for a small run.


def _hide(runs: QuerySet[Run]) -> None:
    """Marks them, and cuts their ties to jobs, code, sweeps, imports and their parents."""
    runs.update(is_deleted=True, forked_from=None, snapshot=None)
    Job.objects.filter(run__in=runs).update(token_digest=None, snapshot=None, is_announced=True)
    for relation in Run._meta.related_objects:
        if relation.one_to_one:
            relation.related_model._base_manager.filter(run__in=runs).delete()


@transaction.atomic
def remove_some(among: QuerySet[Run] | None = None) -> bool:
    """Removes one batch of a deleted run's rows. Returns False if there are none left."""
    runs = Run.with_deleted.all() if among is None else among
    run = runs.filter(is_deleted=True).only("pk").first()
    if run is None:
        return False
    room = BATCH_ROWS
    for model, path in _tables():
        rows = model._base_manager.order_by()
        if batch := list(rows.filter(**{path: run.pk}).values_list("pk", flat=True)[:room]):
            rows.filter(pk__in=batch).delete()
            room -= len(batch)
        if not room:
            return True
    files.discard(run.folder)
    run.delete()
    return True


@cache
def _tables() -> list[tuple[type[models.Model], str]]:
    """Returns each table that goes with a run, and its lookup to the run.

    A table comes before those that it refers to. They are found from the models, since most
    belong to apps that this one may not import.
    """
    paths: dict[type[models.Model], str] = {Run: "pk"}
    reached: list[type[models.Model]] = [Run]
    for parent in reached:
        for key in _keys_to(parent):
            if key.remote_field.on_delete is models.CASCADE and key.model not in paths:
                paths[key.model] = f"{key.name}__{paths[parent]}"
                reached.append(key.model)
    # Runs, jobs and checkpoints refer to each other in circles. They are few, and go last.
    parts = [model for model in reached if model not in (Run, Job, Checkpoint)]
    referrers = {
        model: [key.model for key in _keys_to(model) if key.model in parts] for model in parts
    }
    return [(model, paths[model]) for model in TopologicalSorter(referrers).static_order()]


def _keys_to(model: type[models.Model]) -> Iterable["models.ForeignKey[models.Model]"]:
    for relation in model._meta.get_fields(include_hidden=True):
        if isinstance(relation, models.ManyToOneRel):
            yield relation.field
