"""Tags, notes and the archive: what people add to runs."""

import re
from collections.abc import Iterable, Sequence

from django.db import transaction

from rlweb.runs.models import Run, Tag
from rlweb.web.errors import InvalidInput

MAX_NOTES = 20_000
MAX_TAGS = 50


def tags_in(typed: str | Iterable[str]) -> list[str]:
    """Returns the distinct tags in a text, separated by commas or spaces. Raises InvalidInput."""
    text = typed if isinstance(typed, str) else " ".join(typed)
    names = list(dict.fromkeys(text.replace(",", " ").split()))
    for name in names:
        if not re.fullmatch(r"[\w.:/+-]{1,40}", name):
            message = f"A tag has up to 40 letters, digits and . : / + - _, unlike {name[:60]}."
            raise InvalidInput({"tags": [message]})
    if len(names) > MAX_TAGS:
        raise InvalidInput({"tags": [f"Give at most {MAX_TAGS} tags."]})
    return names


@transaction.atomic
def tag(runs: Sequence[Run], names: Sequence[str]) -> None:
    """Tags those of the runs that no one has deleted meanwhile."""
    stored = Run.objects.filter(pk__in=[run.pk for run in runs]).order_by("pk")
    ids = stored.select_for_update(no_key=True).values_list("pk", flat=True)
    Tag.objects.bulk_create(
        (Tag(run_id=pk, name=name) for pk in ids for name in names), ignore_conflicts=True
    )


def untag(runs: Sequence[Run], names: Sequence[str]) -> None:
    Tag.objects.filter(run__in=runs, name__in=names).delete()


def archive(runs: Sequence[Run], *, archived: bool) -> None:
    Run.objects.filter(pk__in=[run.pk for run in runs]).update(is_archived=archived)


@transaction.atomic
def describe(
    run: Run,
    notes: str | None = None,
    tags: str | Iterable[str] | None = None,
    archived: bool | None = None,
) -> None:
    """Replaces a run's notes, tags or archived flag, each only if given. Raises InvalidInput."""
    if notes is not None:
        if len(notes) > MAX_NOTES or "\0" in notes:
            raise InvalidInput({"notes": [f"Notes are text of up to {MAX_NOTES:,} characters."]})
        Run.objects.filter(pk=run.pk).update(notes=notes)
    if tags is not None:
        names = tags_in(tags)
        run.tags.exclude(name__in=names).delete()
        tag([run], names)
    if archived is not None:
        archive([run], archived=archived)
    run.refresh_from_db(from_queryset=Run.objects.all())
