from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.accounts.models import User
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import restorable_runs
from rlweb.runs.services import deletion
from rlweb.sweeps.models import Sweep


def _deleted_sweeps_of(runs: QuerySet[Run]) -> QuerySet[Sweep]:
    ids = runs.values("trial__configuration__sweep")
    return Sweep.with_deleted.filter(pk__in=ids).exclude(kept_until=None)


def _with_their_sweeps(runs: QuerySet[Run]) -> set[int]:
    """Returns the ids of these runs, and of the other runs that went with their deleted sweeps."""
    ids = set(runs.values_list("pk", flat=True))
    for sweep in _deleted_sweeps_of(runs):
        siblings = restorable_runs().filter(
            trial__configuration__sweep=sweep, kept_until=sweep.kept_until
        )
        ids.update(siblings.values_list("pk", flat=True))
    return ids


@transaction.atomic
def restore(runs: QuerySet[Run], by: User, sweeps: Sequence[Sweep] = ()) -> list[Run]:
    """Restores these deleted runs and sweeps with what they need, and returns the runs.

    A fork needs its parent. A run of a deleted sweep brings the sweep back whole, since a part of
    one would have a leaderboard that misleads.
    """
    restored: list[Run] = []
    while ids := _with_their_sweeps(runs):
        batch = Run.with_deleted.filter(pk__in=ids)
        restored += deletion.restore_all(batch)
        _deleted_sweeps_of(batch).update(kept_until=None)
        runs = restorable_runs().filter(pk__in=batch.values("forked_from__job__run"))
    Sweep.with_deleted.filter(pk__in=[sweep.pk for sweep in sweeps]).update(kept_until=None)
    for run in restored:
        audit.note(by, "restored", run.label, run.project)
    return restored


@transaction.atomic
def remove_for_good(runs: QuerySet[Run], by: User, sweeps: Sequence[Sweep] = ()) -> None:
    """Removes all of these deleted runs and sweeps, or none. Raises Conflict.

    A deleted sweep also goes with the last of its runs.
    """
    labels = [(run.label, run.project) for run in runs.select_related("project").defer("spec")]
    theirs = list(_deleted_sweeps_of(runs))
    deletion.remove_for_good(runs)
    emptied = (sweep for sweep in theirs if not sweep.configurations.exclude(trials=None).exists())
    for sweep in {*sweeps, *emptied}:
        sweep.delete()
    for label, project in labels:
        audit.note(by, "removed", f"{label}, for good", project)


def remove_expired() -> None:
    """Removes the runs and sweeps whose time is up. A fork's is never later than its parent's."""
    now = timezone.now()
    if (runs := restorable_runs().filter(kept_until__lte=now)).exists():
        deletion.remove_for_good(runs)
    for sweep in Sweep.with_deleted.filter(kept_until__lte=now):
        sweep.delete()
