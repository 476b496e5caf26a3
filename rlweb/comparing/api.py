from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.comparing import groups
from rlweb.comparing.choosing import Choice, archived_left_out, chosen, refuse_filters_beside_ids
from rlweb.comparing.settings import all_settings_of, column_types, settings_by_run, typed
from rlweb.metrics import export
from rlweb.metrics.models import Metric
from rlweb.runs.models import Run
from rlweb.web import tables
from rlweb.web.errors import InvalidInput
from rlweb.web.parameters import refuse_unused
from rlweb.web.rest import ArrayRenderer, Errors, ErrorsAsJson, SupersededQuery

MAX_EXPORTED = 10_000
SETTING = "config/"


class Bands(APIView):
    renderer_classes = (ArrayRenderer,)

    @extend_schema(
        parameters=[groups.GroupQuery], responses={200: OpenApiTypes.OBJECT, 400: Errors}
    )
    def get(self, request: Request) -> Response:
        """Each group's curve across its seeds, with a 95% interval and the number of seeds."""
        refuse_unused(request.query_params, ("a", "b", "at"), "it is for the verdict")
        found, query = _groups(request)
        archived = archived_left_out(user_of(request), query)
        return Response({"bands": groups.bands_of(found, query), "archived_left_out": archived})


class VerdictView(APIView):
    @extend_schema(
        parameters=[groups.GroupQuery], responses={200: OpenApiTypes.OBJECT, 400: Errors}
    )
    def get(self, request: Request) -> Response:
        """Whether the group `a` is better than `b`."""
        of_bands = ("centre", "smooth", "x_min", "x_max")
        refuse_unused(request.query_params, of_bands, "it is for the bands")
        found, query = _groups(request)
        if len(query["metric"]) > 1:
            raise InvalidInput({"metric": ["A verdict is on one metric."]})
        for side in ("a", "b"):
            if query[side] and not groups.named(found, query[side]):
                raise InvalidInput({side: [f"The groups are {'; '.join(list(found)[:20])}."]})
        if (verdict := groups.verdict_of(found, query)) is None:
            raise InvalidInput({"group": ["A verdict needs two groups."]})
        pair = groups.pair_in(found, query)
        archived = archived_left_out(user_of(request), query)
        return Response({"groups": pair, **asdict(verdict), "archived_left_out": archived})


def _query_of(request: Request, kind: type[Choice]) -> dict[str, Any]:
    query = kind.given(request.query_params)
    refuse_filters_beside_ids(request.query_params, query)
    return query


def _groups(request: Request) -> tuple[dict[str, list[Run]], dict[str, Any]]:
    query = _query_of(request, groups.GroupQuery)
    runs = chosen(user_of(request), query)
    grouped = groups.groups_of(runs, query["group"] or groups.ALL)
    return grouped, groups.with_default_metric(query, runs)


class RunSettings(serializers.Serializer[Any]):
    run = serializers.IntegerField()
    values = serializers.DictField(help_text="By path. A list is given as text.")


class SettingsReply(serializers.Serializer[Any]):
    settings = RunSettings(many=True)
    archived_left_out = serializers.IntegerField()


class Settings(APIView):
    @extend_schema(parameters=[Choice], responses={200: SettingsReply, 400: Errors})
    def get(self, request: Request) -> Response:
        """The values that runs train with, defaults included."""
        user = user_of(request)
        query = _query_of(request, Choice)
        values = all_settings_of(chosen(user, query))
        rows = [{"run": pk, "values": own} for pk, own in values.items()]
        return Response({"settings": rows, "archived_left_out": archived_left_out(user, query)})


class ExportQuery(Choice, SupersededQuery, tables.FormatQuery):
    pass


class Export(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(
        parameters=[ExportQuery],
        responses={**tables.REPLIES, 400: Errors},
        operation_id="metrics_of_runs",
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        """Every metric of many runs, with their settings, and a row for each iteration."""
        user = user_of(request)
        query = _query_of(request, ExportQuery)
        table = table_of(chosen(user, query, MAX_EXPORTED), superseded=query["superseded"])
        response = tables.response(table, query["format"], "runs")
        response["Archived-Left-Out"] = archived_left_out(user, query)
        return response


def table_of(runs: Sequence[Run], *, superseded: bool) -> tables.Table:
    values = typed(settings_by_run(runs))
    columns: dict[str, type] = {
        "run": int,
        "name": str,
        **{SETTING + path: kind for path, kind in column_types(values).items()},
        **export.LEADING,
        **({export.SUPERSEDED: int} if superseded else {}),
    }
    names = Metric.objects.filter(run__in=list(values)).values_list("name", flat=True).distinct()
    columns |= {name: float for name in sorted(names) if name not in columns}

    def batches() -> Iterator[list[dict[str, Any]]]:
        for run in runs:
            shared: dict[str, Any] = {"run": run.pk, "name": run.name}
            shared |= {SETTING + path: value for path, value in values[run.pk].items()}
            for rows in export.table_of(run, superseded=superseded).batches:
                yield [{**row, **shared} for row in rows]

    return tables.Table(columns, batches())
