"""Stores what a training job has logged, within its run's limits."""

from collections import Counter
from itertools import accumulate

from django.conf import settings
from django.db.models import Sum

from rlweb.media.models import Item, Kind, Refusal, Track
from rlweb.media.selectors import has_room
from rlweb.runs.models import Job, Run
from rlweb.runs.services import files, logs
from trainer.report import events

MAX_TRACKS = 1000
MAX_ITEMS = 200_000
"""The limit on a run's items of each kind."""
_MAX_REFUSALS = 200
_KINDS = {"image": Kind.IMAGE, "video": Kind.VIDEO, "text": Kind.TEXT}


def record(
    run: Run, job: Job, event: events.HistogramsLogged | events.MediaSaved | events.MediaRefused
) -> None:
    if isinstance(event, events.MediaRefused):
        _refuse(run, job, event, event.reason)
    elif isinstance(event, events.MediaSaved):
        _record_pack(run, job, event)
    else:
        rows = [Item(histogram=logged.histogram.model_dump()) for logged in event.histograms]
        _add(run, job, list(zip(event.histograms, rows, strict=True)))


def _record_pack(run: Run, job: Job, event: events.MediaSaved) -> None:
    offsets = list(accumulate((item.size for item in event.items), initial=0))
    key = files.claim(job, event.file) if offsets[-1] == event.file.size else None
    if key is None:
        for packed in _first_of_each_name(event.items):
            _refuse(run, job, packed, "Its file did not arrive whole.")
        return
    rows = [
        Item(content_type=packed.content_type, path=key, offset=offset, size=packed.size)
        for packed, offset in zip(event.items, offsets, strict=False)
    ]
    if not has_room(run.pk):
        reason = (
            f"The run has reached its limit of {settings.MEDIA_BYTES_PER_RUN / 10**6:,.0f} MB of "
            "images, videos and text, so no more of these are stored, under any name. An "
            "administrator can raise RLWEB_MEDIA_MB_PER_RUN."
        )
        for packed in event.items[:1]:
            _refuse(run, job, packed, reason, for_all_names=True)
        files.discard(key)
    elif not _add(run, job, list(zip(event.items, rows, strict=True))):
        files.discard(key)


def _first_of_each_name(items: list[events.PackedItem]) -> list[events.PackedItem]:
    return list({item.name: item for item in reversed(items)}.values())


def _add(run: Run, job: Job, logged: list[tuple[events.Named, Item]]) -> int:
    """Stores the rows that the limits on names and on counts allow, and returns how many."""
    tracks = Track.objects.filter(run=run.pk)
    counts = Counter(dict(tracks.values_list("kind").annotate(Sum("count"))))
    known = {(t.name, t.kind): t for t in tracks.filter(name__in={n.name for n, _ in logged})}
    rows: list[Item] = []
    refused: dict[str, events.Named] = {}
    for named, row in logged:
        kind = _KINDS.get(row.content_type.partition("/")[0], Kind.HISTOGRAM)
        if counts[kind] >= MAX_ITEMS:
            reason = f"The run has reached its limit of {MAX_ITEMS:,} {kind}s. No more are stored."
            refused.setdefault(reason, named)
            continue
        if (named.name, kind) not in known:
            if tracks.count() >= MAX_TRACKS:
                reason = (
                    f"The run has reached its limit of {MAX_TRACKS:,} names, and takes no more."
                )
                refused.setdefault(reason, named)
                continue
            known[named.name, kind] = tracks.create(run_id=run.pk, name=named.name, kind=kind)
        row.track, row.job_id = known[named.name, kind], job.pk
        row.iteration, row.env_steps = named.iteration, named.env_steps
        row.track.count += 1
        row.track.size += row.size
        counts[kind] += 1
        rows.append(row)
    Item.objects.bulk_create(rows)
    Track.objects.bulk_update(known.values(), ["count", "size"])
    for reason, named in refused.items():
        _refuse(run, job, named, reason, for_all_names=True)
    return len(rows)


def _refuse(
    run: Run, job: Job, named: events.Named, reason: str, *, for_all_names: bool = False
) -> None:
    """Says it once, on the page and in the log. A script's runs share the script's log."""
    refusals, reason = Refusal.objects.filter(run=run.pk), reason[:1000]
    same = refusals.filter(reason=reason)
    if (same if for_all_names else same.filter(name=named.name)).exists():
        return
    if for_all_names or refusals.count() < _MAX_REFUSALS:
        refusals.create(run_id=run.pk, name=named.name, iteration=named.iteration, reason=reason)
        refused = events.MediaRefused(
            name=named.name, iteration=named.iteration, env_steps=named.env_steps, reason=reason
        )
        logs.append(job.parent or job, f"{refused.describe()}\n")
