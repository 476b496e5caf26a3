"""The compared runs' videos, images and text, side by side under one slider for each name."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET
from rest_framework import serializers

from rlweb.accounts.authentication import user_of
from rlweb.comparing import choosing
from rlweb.media.models import Kind, Track
from rlweb.media.selectors import AXES, panels_of
from rlweb.web.errors import InvalidInput, page_status
from rlweb.web.parameters import takes

MAX_RUNS = 12
_KINDS = (Kind.VIDEO, Kind.IMAGE, Kind.TEXT)


class MediaChoice(choosing.Choice):
    x = serializers.ChoiceField(AXES, default="env_steps")


@takes(MediaChoice, "name")
@require_GET
def side_by_side(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {"errors": {}}
    try:
        context |= _comparison(request, MediaChoice.given(request.GET))
    except InvalidInput as error:
        context["errors"] = error.errors
    status = page_status(request, context["errors"])
    return render(request, "media/side_by_side.html", context, status=status)


def _comparison(request: HttpRequest, query: dict[str, Any]) -> dict[str, Any]:
    choosing.refuse_filters_beside_ids(request.GET, query)
    runs = choosing.remaining(user_of(request), query)
    tracks = Track.objects.filter(run__in=runs, kind__in=_KINDS)
    have_media = set(tracks.values_list("run", flat=True).distinct())
    placed = [(place, run) for place, run in enumerate(runs) if run.pk in have_media]
    shown = placed[:MAX_RUNS]
    return {
        "axis": query["x"],
        "without_media": len(runs) - len(placed),
        "left_out": len(placed) - len(shown),
        "most": MAX_RUNS,
        "is_live": any(run.is_live for run in runs),
        "listing": {
            "runs": [{"id": run.pk, "name": run.name, "place": place} for place, run in shown],
            "panels": panels_of([run for _, run in shown], _KINDS),
        },
    }
