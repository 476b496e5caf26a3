from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.authentication import user_of
from rlweb.comparing import groups
from rlweb.comparing.choosing import Choice, chosen
from rlweb.comparing.settings import settings_by_run
from rlweb.metrics import export
from rlweb.metrics.models import Metric
from rlweb.runs.models import Run
from rlweb.web import tables
from rlweb.web.rest import ArrayRenderer, Errors, ErrorsAsJson
from trainer.spec.problems import SpecError

MAX_EXPORTED = 10_000
SETTING = "config/"


class Bands(APIView):
    renderer_classes = (ArrayRenderer,)

    @extend_schema(
        parameters=[groups.GroupQuery], responses={200: OpenApiTypes.OBJECT, 400: Errors}
    )
    def get(self, request: Request) -> Response:
        """Each group's curve across its seeds, with a 95% interval and the number of seeds."""
        found, query = _groups(request)
        return Response({"bands": groups.bands_of(found, query)})


class VerdictView(APIView):
    @extend_schema(
        parameters=[groups.GroupQuery], responses={200: OpenApiTypes.OBJECT, 400: Errors}
    )
    def get(self, request: Request) -> Response:
        """Whether the group `a` is better than `b`."""
        found, query = _groups(request)
        for side in (side for side in "ab" if query[side] and not groups.named(found, query[side])):
            raise SpecError({side: [f"The groups are {'; '.join(list(found)[:20])}."]})
        if (verdict := groups.verdict_of(found, query)) is None:
            raise SpecError({"group": ["A verdict needs two groups."]})
        return Response({"groups": groups.pair_in(found, query), **asdict(verdict)})


def _groups(request: Request) -> tuple[dict[str, list[Run]], dict[str, Any]]:
    query = groups.GroupQuery.given(request.query_params)
    runs = chosen(user_of(request), query)
    grouped = groups.groups_of(runs, query["group"] or groups.ALL)
    return grouped, groups.with_default_metric(query, runs)


class ExportQuery(Choice, tables.FormatQuery):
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
        query = ExportQuery.given(request.query_params)
        return tables.response(
            table_of(chosen(user_of(request), query, MAX_EXPORTED)), query["format"], "runs"
        )


def table_of(runs: Sequence[Run]) -> tables.Table:
    values = settings_by_run(runs)
    paths = dict.fromkeys(path for each in values.values() for path in each)
    columns: dict[str, type] = {
        "run": int,
        "name": str,
        **{SETTING + path: str for path in paths},
        **export.LEADING,
    }
    names = Metric.objects.filter(run__in=list(values)).values_list("name", flat=True).distinct()
    columns |= {name: float for name in sorted(names) if name not in columns}

    def batches() -> Iterator[list[dict[str, Any]]]:
        for run in runs:
            shared = {"run": run.pk, "name": run.name} | {
                SETTING + k: v for k, v in values[run.pk].items()
            }
            for rows in export.table_of(run).batches:
                yield [{**row, **shared} for row in rows]

    return tables.Table(columns, batches())
