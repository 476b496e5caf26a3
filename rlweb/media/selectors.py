"""Finds a run's media. A panel takes a few steps in an index, however many items there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import QuerySet, Sum

from rlweb.accounts.models import User
from rlweb.media.models import Item, Kind, Refusal, Track
from rlweb.runs.models import Job, Run
from rlweb.runs.selectors.runs import NOT_SUPERSEDED, runs_of

AXES = ("iteration", "env_steps")
ITEMS_PER_FRAME = 12
_EXTENSIONS = {"text/plain": "txt"}


def tracks_of(user: User) -> QuerySet[Track]:
    return Track.objects.filter(run__in=runs_of(user))


def visible_items(user: User) -> QuerySet[Item]:
    return Item.objects.filter(track__run__in=runs_of(user)).select_related("track")


def items_of(run: Run, *, superseded: bool = False) -> QuerySet[Item]:
    items = Item.objects.filter(track__run=run).select_related("track")
    return items if superseded else items.filter(NOT_SUPERSEDED)


def items_in(track: Track) -> QuerySet[Item]:
    return track.items.filter(NOT_SUPERSEDED)


def file_name_of(item: Item) -> str:
    extension = _EXTENSIONS.get(item.content_type) or item.content_type.partition("/")[2]
    return f"{item.track.name.replace('/', '-')[-100:]}-{item.iteration}.{extension}"


def bytes_of(run_id: int | None) -> int:
    return Track.objects.filter(run=run_id).aggregate(size=Sum("size", default=0))["size"]


def has_room(run_id: int | None) -> bool:
    return bytes_of(run_id) < settings.MEDIA_BYTES_PER_RUN


def is_full(job: Job) -> bool:
    """Returns whether the job's run is past its limit, and its page says so already."""
    said = Refusal.objects.filter(run=job.run_id, reason__contains="RLWEB_MEDIA_MB_PER_RUN")
    return not has_room(job.run_id) and said.exists()


def panels_of(runs: Sequence[Run], kinds: Sequence[str] = Kind.values) -> list[dict[str, Any]]:
    """Returns a panel for each name and kind, with each run's track, or None if it has none.

    A panel's `version` changes whenever its items do.
    """
    places = {run.pk: place for place, run in enumerate(runs)}
    cuts = Job.objects.filter(run__in=runs).exclude(superseded_after=None).order_by("pk")
    superseded = list(cuts.values_list("superseded_after", flat=True))
    panels: dict[tuple[int, str], dict[str, Any]] = {}
    for track in Track.objects.filter(run__in=runs, kind__in=kinds):
        empty = {"name": track.name, "kind": track.kind, "tracks": [None] * len(runs), "count": 0}
        panel = panels.setdefault((Kind.values.index(track.kind), track.name), empty)
        panel["tracks"][places[track.run_id]] = track.pk
        panel["count"] += track.count
        panel["version"] = f"{panel['count']} {superseded}"
    return [panels[key] for key in sorted(panels)]


@dataclass(frozen=True)
class Frame:
    """A track's items of one iteration, and where the others lie on an axis."""

    items: list[Item]
    total: int = 0
    first: int | None = None
    last: int | None = None
    next: int | None = None


def frame_of(track: Track, axis: str, at: int | None, offset: int = 0) -> Frame:
    """Returns the latest iteration that is not past `at`. It has no items before the first."""
    items = items_in(track)
    rising = items.order_by(axis).values_list(axis, flat=True)
    first, last = rising.first(), rising.last()
    if last is None:
        return Frame([])
    at = last if at is None else at
    iterations = items.filter(**{axis: rising.filter(**{f"{axis}__lte": at}).last() or 0})
    shown = items.filter(iteration=max(iterations.values_list("iteration", flat=True), default=-1))
    return Frame(
        items=list(shown.order_by("pk")[offset : offset + ITEMS_PER_FRAME]),
        total=shown.count(),
        first=first,
        last=last,
        next=rising.filter(**{f"{axis}__gt": at}).first(),
    )
