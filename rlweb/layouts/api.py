from collections import Counter
from collections.abc import Mapping
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectQuery, project_for, project_in, project_to_plan_in
from rlweb.accounts.authentication import user_of
from rlweb.layouts import services
from rlweb.layouts.models import Layout
from rlweb.layouts.selectors import layout_of
from rlweb.metrics.api import CurveQuery
from rlweb.web.queries import unknown_among
from rlweb.web.rest import Errors, JsonParser, Options, messages_in

MAX_PANELS = 500
MAX_METRICS = 20
_MAX_NAME = 500


class LayoutPanel(serializers.Serializer[Any]):
    key = serializers.CharField(
        max_length=_MAX_NAME,
        trim_whitespace=False,
        help_text="The title of a default chart, or any other name for a chart of your own.",
    )
    title = serializers.CharField(max_length=120, required=False)
    metrics = serializers.ListField(
        child=serializers.CharField(max_length=_MAX_NAME, trim_whitespace=False),
        max_length=MAX_METRICS,
        required=False,
        help_text="Its lines, beside those that it has as a default chart.",
    )
    scale = serializers.ChoiceField(["linear", "log"], required=False)
    width = serializers.IntegerField(
        min_value=2, max_value=6, required=False, help_text="In sixths of the page."
    )
    height = serializers.IntegerField(
        min_value=140, max_value=800, required=False, help_text="In pixels."
    )
    pinned = serializers.BooleanField(required=False)
    removed = serializers.BooleanField(required=False)

    def to_internal_value(self, data: Any) -> Any:
        """Names the field in each error, since the reply lists them all under `panels`."""
        is_object = isinstance(data, Mapping)
        errors: dict[str, Any] = unknown_among(data, self.fields) if is_object else {}
        try:
            panel = super().to_internal_value(data)
        except serializers.ValidationError as error:
            errors |= serializers.as_serializer_error(error)
        if errors:
            raise serializers.ValidationError(
                [f"{name}: {' '.join(messages_in(found))}" for name, found in errors.items()]
            )
        return panel


class LayoutSerializer(CurveQuery, Options):
    panels = serializers.ListField(child=LayoutPanel(), max_length=MAX_PANELS, default=list)
    version = serializers.IntegerField(
        min_value=0,
        required=False,
        help_text="The version that was read. If another has been saved since, the reply is 409.",
    )
    saved_by = serializers.CharField(read_only=True, allow_null=True)

    def validate_panels(self, panels: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for key, times in Counter(panel["key"] for panel in panels).items():
            if times > 1:
                raise serializers.ValidationError(f"{times} panels have the key {key}.")
        return panels


def _reply(layout: Layout) -> Response:
    saved_by = layout.saved_by.username if layout.saved_by else None
    return Response(layout.arrangement | {"version": layout.version, "saved_by": saved_by})


class LayoutView(APIView):
    parser_classes = (JsonParser,)

    @extend_schema(parameters=[ProjectQuery], responses={200: LayoutSerializer, 400: Errors})
    def get(self, request: Request) -> Response:
        """How the project has arranged the charts of its runs."""
        return _reply(layout_of(project_to_plan_in(user_of(request), project_in(request))))

    @extend_schema(
        parameters=[ProjectQuery],
        request={"application/json": LayoutSerializer},
        responses={200: LayoutSerializer, 400: Errors},
    )
    def put(self, request: Request) -> Response:
        """Replaces the project's layout. An empty body gives the default."""
        user = user_of(request)
        project = project_for(user, project_in(request))
        arrangement = LayoutSerializer.given(request.data)
        version = arrangement.pop("version", None)
        return _reply(services.save(user, project, arrangement, version))
