import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.metrics import event_files, selectors
from rlweb.metrics.export import table_of
from rlweb.metrics.pipeline import pipeline_of
from rlweb.metrics.smoothing import smoothed
from rlweb.metrics.thinning import thin
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import run_or_404, runs_of, with_training_jobs
from rlweb.web import numbers, tables
from rlweb.web.rest import ArrayRenderer, Errors, ErrorsAsJson, SupersededQuery, query_of
from trainer.algorithms import names_where

MAX_POINTS = 5_000_000


class ExportQuery(SupersededQuery):
    format = tables.format_field(event_files.FORMAT)
    metric = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        default=list,
        help_text="By default all. One that the run has not logged has no column.",
    )

    def validate(self, query: dict[str, Any]) -> dict[str, Any]:
        if query["superseded"] and query["format"] == event_files.FORMAT:
            raise serializers.ValidationError({"superseded": [event_files.NO_SUPERSEDED]})
        if query["metric"] and query["format"] == event_files.FORMAT:
            raise serializers.ValidationError({"metric": ["An event file holds every metric."]})
        return query


class Export(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(
        parameters=[ExportQuery],
        responses={**tables.REPLIES, (200, "application/zip"): OpenApiTypes.BINARY, 400: Errors},
    )
    def get(self, request: Request, pk: int) -> StreamingHttpResponse:
        """Every metric, with one row for each iteration, or as a zip of an event file."""
        run = run_or_404(request, pk)
        query = query_of(ExportQuery, request)
        name = f"run {run.pk} {run.name}"
        if query["format"] == event_files.FORMAT:
            return tables.download(event_files.zip_of(run), "application/zip", name, "zip")
        table = table_of(run, superseded=query["superseded"], only=set(query["metric"]))
        return tables.response(table, query["format"], name)


class CurveQuery(serializers.Serializer[Any]):
    x = serializers.ChoiceField(["env_steps", "iteration", "wall_time"], default="env_steps")
    smooth = numbers.FloatField(
        min_value=0,
        max_value=0.999,
        default=0,
        help_text="The weight of the past in a moving average.",
    )

    def validate_smooth(self, value: float) -> float:
        if math.isnan(value):
            raise serializers.ValidationError("Expected a number from 0 to 0.999.")
        return value


class SeriesQuery(SupersededQuery, CurveQuery):
    metric = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False), min_length=1, max_length=100
    )
    run = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=2**63 - 1),
        min_length=1,
        max_length=500,
    )
    points = numbers.IntegerField(min_value=5, max_value=100_000, default=1000)
    x_min = numbers.FloatField(required=False, help_text="Thin only this stretch.")
    x_max = numbers.FloatField(required=False)


class Line(serializers.Serializer[Any]):
    x = serializers.ListField(child=serializers.FloatField())
    y = serializers.ListField(child=serializers.FloatField(allow_null=True))


class Series(Line):
    run = serializers.IntegerField()
    metric = serializers.CharField()
    smoothed = serializers.ListField(child=serializers.FloatField(allow_null=True), required=False)
    superseded = Line(many=True, required=False)


class SeriesReply(serializers.Serializer[Any]):
    series = Series(many=True)


class SeriesView(APIView):
    renderer_classes = (ArrayRenderer,)

    @extend_schema(parameters=[SeriesQuery], responses={200: SeriesReply, 400: Errors})
    def get(self, request: Request) -> Response:
        """What the charts draw: thinned, keeping extremes. NaN and infinity are null."""
        query = query_of(SeriesQuery, request)
        runs = with_training_jobs(runs_of(user_of(request)).only("iteration")).in_bulk(query["run"])
        if len(query["run"]) * len(query["metric"]) * query["points"] > MAX_POINTS:
            too_many = f"Ask for at most {MAX_POINTS:,} in all. An export has every point."
            raise exceptions.ValidationError({"points": [too_many]})
        if missing := [pk for pk in query["run"] if pk not in runs]:
            raise exceptions.ValidationError({"run": [f"There is no run {pk}." for pk in missing]})
        asked = [runs[pk] for pk in query["run"]]
        return Response({"series": thinned_series(asked, query)})


def thinned_series(runs: list[Run], query: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns each run's line of each metric. `query` is a valid `SeriesQuery`."""
    all_series = selectors.series_of_each(runs, query["metric"], query["x"])
    pairs = zip(runs, all_series, strict=True)
    return [series for run, whole in pairs for series in _thinned(run, whole, query)]


def _thinned(run: Run, whole: selectors.Series, query: dict[str, Any]) -> Iterator[dict[str, Any]]:
    def line(x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
        # With one point beyond each end, so that the line runs to the chart's edges.
        start = max(int(np.searchsorted(x, query.get("x_min", -math.inf))) - 1, 0)
        end = int(np.searchsorted(x, query.get("x_max", math.inf), "right")) + 1
        kept = start + thin(y[start:end], query["points"])
        found = {"x": x[kept], "y": y[kept]}
        if query["smooth"]:
            found["smoothed"] = smoothed(y, query["smooth"])[kept]
        return found

    asked = (run, query["metric"], query["x"])
    branches = list(selectors.superseded_series_of(*asked)) if query["superseded"] else []
    for name, points in whole.items():
        series = {"run": run.pk, "metric": name, **line(*points)}
        if query["superseded"]:
            series["superseded"] = [
                line(*branch[name]) for branch in branches if len(branch[name][0])
            ]
        yield series


class PipelineView(APIView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, pk: int) -> Response:
        """What became of the sampled steps on their way to the learner, and the bottleneck."""
        found = pipeline_of(run_or_404(request, pk))
        if found is None:
            queued = names_where(lambda adapter: adapter.asynchronous)
            raise NotFound(
                f"Only external runs and those of {queued} have one, after an iteration."
            )
        return Response(asdict(found))
