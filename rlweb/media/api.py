from typing import Any, get_args

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from rlweb.accounts.access import permitted_or_404
from rlweb.accounts.authentication import user_of
from rlweb.artifacts.downloads import serve
from rlweb.media import selectors
from rlweb.media.models import Kind, Refusal
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.rest import ErrorsAsJson, SupersededQuery, query_of
from trainer.report.events import MediaType

LARGEST = 2**63 - 1
_FILTERS = {
    "name": "track__name",
    "kind": "track__kind",
    "iteration": "iteration",
    "iteration_min": "iteration__gte",
    "iteration_max": "iteration__lte",
    "after": "pk__gt",
}


def whole_number(**options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=0, max_value=LARGEST, required=False, **options)


class MediaQuery(SupersededQuery):
    name = serializers.CharField(required=False, trim_whitespace=False)
    kind = serializers.ChoiceField(Kind.values, required=False)
    iteration = whole_number()
    iteration_min = whole_number()
    iteration_max = whole_number()
    after = whole_number(help_text="Only the items with a higher id.")
    limit = serializers.IntegerField(
        min_value=1,
        max_value=10**6,
        required=False,
        help_text="By default, all. If there are more, the `Link` header has the next page.",
    )


class MediaItem(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField(trim_whitespace=False)
    kind = serializers.CharField(help_text="`histogram`, `image`, `video` or `text`.")
    iteration = serializers.IntegerField()
    env_steps = serializers.IntegerField()
    content_type = serializers.CharField()
    url = serializers.CharField()


class MediaRefusal(serializers.ModelSerializer[Refusal]):
    class Meta:
        model = Refusal
        fields = ("name", "iteration", "reason")


class MediaList(APIView):
    @extend_schema(parameters=[MediaQuery], responses=MediaItem(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """The histograms, images, videos and texts that the run has logged, as they were stored."""
        run, query = run_or_404(request, pk), query_of(MediaQuery, request)
        wanted = {lookup: query[name] for name, lookup in _FILTERS.items() if name in query}
        items = selectors.items_of(run, superseded=query["superseded"]).filter(**wanted)
        columns = ("id", "track__name", "track__kind", "iteration", "env_steps", "content_type")
        rows, limit = items.order_by("pk").values_list(*columns), query.get("limit")
        found = list(rows[: limit + 1] if limit else rows)
        headers = {}
        if limit and len(found) > limit:
            found.pop()
            following = replace_query_param(request.build_absolute_uri(), "after", found[-1][0])
            headers["Link"] = f'<{following}>; rel="next"'
        # To reverse each URL, or to use the serializer, would take seconds for a large run.
        base = request.build_absolute_uri("../../media-items/")
        names = [column.removeprefix("track__") for column in columns]
        listed = [dict(zip(names, row, strict=True), url=f"{base}{row[0]}") for row in found]
        return Response(listed, headers=headers)


class RefusalList(APIView):
    @extend_schema(responses=MediaRefusal(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """What the run has logged that is not stored, from which iteration, and why."""
        refusals = run_or_404(request, pk).media_refusals.order_by("pk")
        return Response(MediaRefusal(refusals, many=True).data)


class ItemContent(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(
        responses={
            (200, "application/json"): OpenApiTypes.OBJECT,
            **{(200, media_type): OpenApiTypes.BINARY for media_type in get_args(MediaType)},
            **{(206, media_type): OpenApiTypes.BINARY for media_type in get_args(MediaType)},
            304: OpenApiResponse(description="It has the `ETag` that was given."),
            412: OpenApiResponse(description="It has another `ETag` than was asked for."),
            416: OpenApiResponse(description="The `Range` lies past its end."),
        }
    )
    def get(self, request: Request, pk: int) -> HttpResponseBase:
        """The image, the video or the text. A histogram comes as JSON."""
        item = permitted_or_404(request, selectors.visible_items(user_of(request)), pk=pk)
        if item.track.kind == Kind.HISTOGRAM:
            return Response(item.histogram)
        name, version = selectors.file_name_of(item), f"{item.path}:{item.offset}"
        return serve(request, item.path, name, offset=item.offset, size=item.size, version=version)
