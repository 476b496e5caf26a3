from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectFilter, ProjectQuery, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.reports import selectors, services, standalone
from rlweb.reports.models import Report
from rlweb.web.rest import Detail, Errors, ErrorsAsJson, JsonParser, NewestFirst, Options


class ReportSummary(serializers.ModelSerializer[Report]):
    project = serializers.CharField()
    owner = serializers.CharField(allow_null=True)

    class Meta:
        model = Report
        fields: tuple[str, ...] = (
            *("id", "title", "project", "owner", "version"),
            *("created_at", "saved_at", "saved_by", "frozen_at"),
        )


class ReportSerializer(ReportSummary):
    class Meta(ReportSummary.Meta):
        fields = (*ReportSummary.Meta.fields, "text")


class NewReport(Options):
    title = serializers.CharField()
    text = serializers.CharField(required=False, allow_blank=True, trim_whitespace=False)


class ReportChange(NewReport):
    title = serializers.CharField(required=False)
    version = serializers.IntegerField(min_value=1, help_text="The one that you have read.")


class Freezing(Options):
    version = serializers.IntegerField(
        min_value=1, required=False, help_text="Refuses if the report has changed since."
    )


class Reports(generics.GenericAPIView[Report]):
    queryset = Report.objects.none()
    parser_classes = (JsonParser,)

    def get_queryset(self) -> QuerySet[Report]:
        return selectors.reports_of(user_of(self.request))


class ReportList(Reports, generics.ListAPIView[Report]):
    """Reports, newest first, without their texts."""

    serializer_class, filterset_class, pagination_class = ReportSummary, ProjectFilter, NewestFirst

    def get_queryset(self) -> QuerySet[Report]:
        return super().get_queryset().defer("text", "additions")

    @extend_schema(
        request={"application/json": NewReport},
        parameters=[ProjectQuery],
        responses={201: ReportSerializer, 400: Errors},
    )
    def post(self, request: Request) -> Response:
        """Write a report."""
        user = user_of(request)
        project = project_for(user, project_in(request))
        report = services.create(user, project, **NewReport.given(request.data))
        return Response(ReportSerializer(report).data, status.HTTP_201_CREATED)


class ReportDetail(Reports, generics.RetrieveDestroyAPIView[Report]):
    """One report, with its Markdown."""

    serializer_class = ReportSerializer

    @extend_schema(request={"application/json": ReportChange}, responses=ReportSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        """Replace its title or its text. It is refused if another edit came after `version`."""
        report = self.get_object()
        change: dict[str, Any] = ReportChange.given(request.data)
        saved = services.edit(report, user_of(request), **change)
        return Response(ReportSerializer(saved).data)

    def perform_destroy(self, instance: Report) -> None:
        services.delete(instance, user_of(self.request))


class ReportFreeze(APIView):
    parser_classes = (JsonParser,)

    @extend_schema(request={"application/json": Freezing}, responses=ReportSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Keep its figures as they are now, for good."""
        report = selectors.report_or_404(request, pk)
        frozen = services.freeze(report, user_of(request), **Freezing.given(request.data))
        return Response(ReportSerializer(frozen).data)


class ReportFile(APIView):
    content_negotiation_class = ErrorsAsJson

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY, 409: Detail})
    def get(self, request: Request, pk: int) -> HttpResponse:
        """The report as one HTML file, which needs no server."""
        return standalone.response(request, selectors.report_or_404(request, pk))
