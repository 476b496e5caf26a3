"""A run's or a script's log as plain text, whole or from a cursor on."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.views import APIView

from rlweb.runs.models import LogChunk
from rlweb.runs.selectors.runs import log_chunks_of, run_or_404
from rlweb.web.rest import Errors, ErrorsAsJson, query_of

CURSOR = "Log-Cursor"


class LogQuery(serializers.Serializer[Any]):
    after = serializers.IntegerField(
        min_value=0,
        max_value=2**63 - 1,
        default=0,
        help_text=f"An earlier reply's {CURSOR} header, for only what has been logged since.",
    )


schema = extend_schema(
    parameters=[LogQuery, OpenApiParameter(CURSOR, int, OpenApiParameter.HEADER, response=[200])],
    responses={(200, "text/plain"): str, 400: Errors},
)


def response(request: Request, log: QuerySet[LogChunk]) -> HttpResponse:
    after = query_of(LogQuery, request)["after"]
    chunks = dict(log.filter(pk__gt=after).order_by("pk").values_list("pk", "text"))
    headers = {CURSOR: max(chunks, default=after)}
    return HttpResponse("".join(chunks.values()), "text/plain; charset=utf-8", headers=headers)


class RunLog(APIView):
    content_negotiation_class = ErrorsAsJson

    @schema
    def get(self, request: Request, pk: int) -> HttpResponse:
        """All that the run's jobs have printed, or the script that made it."""
        return response(request, log_chunks_of(run_or_404(request, pk)))
