"""Deletes runs in three steps.

A deleted run vanishes at once. It is kept whole for some days, in which it can be restored. Its
rows are then removed a batch at a time, since millions of episodes in one transaction would hold
SQLite's lock while other runs wait to report.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from graphlib import TopologicalSorter

from django.db import models, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from rlweb.runs.models import LIVE, Checkpoint, Job, Run
from rlweb.runs.selectors.runs import restorable_runs
from rlweb.runs.services import files
from rlweb.web.errors import Conflict

BATCH_ROWS = 2000
KEPT_FOR = timedelta(days=7)


def reasons_against(runs: QuerySet[Run]) -> list[str]:
    """Returns why each of these runs that cannot be deleted cannot."""
    live = Job.objects.filter(state__in=LIVE)
    suspects = runs.filter(
        Q(state__in=LIVE)
        | Q(pk__in=live.values("run"))
        | Q(pk__in=live.values("warm_start_checkpoints__job__run"))
        | Q(pk__in=Run.objects.values("forked_from__job__run"))
    )
    return [reason for run in suspects if (reason := _reason_against(run))]


def _reason_against(run: Run) -> str:
    if run.is_live:
        return f"{run.name} has not ended. Stop it first."
    if run.jobs.filter(state__in=LIVE).exists():
        return f"A checkpoint of {run.name} is being played, exported or served. Stop that first."
    if job := Job.objects.filter(warm_start_checkpoints__job__run=run, state__in=LIVE).first():
        return f"Run {job.run_id} has not ended, and takes weights from {run.name}."
    if fork := Run.objects.filter(forked_from__job__run=run).first():
        return f"Run {fork.pk} is a fork of {run.name}. Delete the fork first."
    return ""


def _locked(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Locks these runs, and returns them in a way that holds however their fields change."""
    locked = runs.select_for_update(of=["self"], no_key=True).only("pk").order_by("pk")
    return Run.with_deleted.filter(pk__in=[run.pk for run in locked])


@transaction.atomic
def delete_all(runs: QuerySet[Run]) -> datetime:
    """Deletes all of these runs or none, and returns until when they are kept. Raises Conflict."""
    runs, kept_until = _locked(runs), timezone.now() + KEPT_FOR
    if reasons := reasons_against(runs):
        raise Conflict(reasons[0])
    runs.update(is_deleted=True, kept_until=kept_until)
    Job.objects.filter(run__in=runs).update(token_digest=None, is_announced=True)
    return kept_until


@transaction.atomic
def restore_all(runs: QuerySet[Run]) -> list[Run]:
    """Restores those of these runs that are still kept, and returns them."""
    runs = _locked(restorable_runs().filter(pk__in=runs))
    runs.update(is_deleted=False, kept_until=None)
    return list(runs.select_related("project").order_by("pk"))


@transaction.atomic
def remove_for_good(runs: QuerySet[Run]) -> None:
    """Gives these deleted runs up to the worker, which removes their rows. Raises Conflict."""
    runs = _locked(restorable_runs().filter(pk__in=runs))
    forks = Run.with_deleted.filter(forked_from__job__run__in=runs).exclude(pk__in=runs)
    if fork := forks.first():
        raise Conflict(f"The deleted {fork.label} is a fork of it. Remove that for good first.")
    runs.update(kept_until=None, forked_from=None, snapshot=None)
    Job.objects.filter(run__in=runs).update(snapshot=None)
    for relation in Run._meta.related_objects:
        if relation.one_to_one:
            relation.related_model._base_manager.filter(run__in=runs).delete()


@transaction.atomic
def remove_some() -> bool:
    """Removes one batch of the rows of a run that is no longer kept. Returns False if none is."""
    run = Run.with_deleted.filter(is_deleted=True, kept_until=None).only("pk").first()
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
    scripts = list(run.jobs.exclude(parent=None).values_list("parent", flat=True))
    run.delete()
    # A script that has ended goes with the last of its runs.
    Job.objects.filter(pk__in=scripts, children=None).exclude(state__in=LIVE).delete()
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
