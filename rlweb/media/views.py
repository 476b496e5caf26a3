"""A run's Media tab, and the data that its panels fetch."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET
from rest_framework import serializers

from rlweb.accounts.authentication import user_of
from rlweb.media import selectors
from rlweb.media.api import whole_number
from rlweb.media.history import history_of
from rlweb.media.models import Item, Kind
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.parameters import takes


class FrameQuery(serializers.Serializer[Any]):
    x = serializers.ChoiceField(selectors.AXES, default="iteration")
    at = whole_number()
    offset = serializers.IntegerField(min_value=0, max_value=10**9, default=0)


@takes("name")
@require_GET
def run_media(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "media/run.html", _listing(run_or_404(request, pk)))


@require_GET
def listing(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "media/listing.html", _listing(run_or_404(request, pk)))


def _listing(run: Run) -> dict[str, Any]:
    return {
        "run": run,
        "listing": {"runs": [{"id": run.pk}], "panels": selectors.panels_of([run])},
        "refusals": run.media_refusals.order_by("pk"),
        "used_mb": selectors.bytes_of(run.pk) / 10**6,
        "limit_mb": settings.MEDIA_BYTES_PER_RUN // 10**6,
    }


@takes(FrameQuery)
@require_GET
def frame(request: HttpRequest, pk: int) -> HttpResponse:
    track = get_object_or_404(selectors.tracks_of(user_of(request)), pk=pk)
    query = FrameQuery(data=request.GET)
    if not query.is_valid():
        return JsonResponse({"errors": query.errors}, status=400)
    asked = query.validated_data
    found = selectors.frame_of(track, asked["x"], asked.get("at"), asked["offset"])
    return JsonResponse(vars(found) | {"items": list(map(_described, found.items))})


def _described(item: Item) -> dict[str, Any]:
    fields = ("id", "iteration", "env_steps", "histogram", "size")
    return {name: getattr(item, name) for name in fields} | {"url": item.get_absolute_url()}


@require_GET
def history(request: HttpRequest, pk: int) -> HttpResponse:
    track = get_object_or_404(selectors.tracks_of(user_of(request)), pk=pk)
    is_drawn = track.kind == Kind.HISTOGRAM
    return JsonResponse(history_of(track) if is_drawn else {})
