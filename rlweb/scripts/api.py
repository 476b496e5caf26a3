import django_filters
from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectFilter, ProjectQuery, project_in
from rlweb.accounts.authentication import user_of
from rlweb.runs.api import logs
from rlweb.runs.api.runs import StopOptions
from rlweb.runs.models import State
from rlweb.scripts import selectors
from rlweb.scripts.models import Script
from rlweb.scripts.services import actions
from rlweb.web.rest import SPEC_BODY, Detail, Errors, ErrorsAsJson, NewestFirst, SpecParser


class ScriptSerializer(serializers.ModelSerializer[Script]):
    state = serializers.CharField(source="job.state")
    reason = serializers.CharField(source="job.reason")
    own_traceback = serializers.CharField(source="job.own_traceback")
    spec = serializers.JSONField(source="job.spec")
    project = serializers.CharField(source="project.name")
    runs = serializers.SerializerMethodField(help_text="One for each Algorithm that it has built.")
    sweeps = serializers.SerializerMethodField(help_text="One for each Tune experiment.")

    class Meta:
        model = Script
        fields = (
            *("id", "name", "state", "reason", "own_traceback", "spec", "runs"),
            *("sweeps", "project", "created_at"),
        )

    def get_runs(self, script: Script) -> list[int]:
        return list(script.runs.values_list("pk", flat=True))

    def get_sweeps(self, script: Script) -> list[int]:
        return list(script.sweeps.values_list("pk", flat=True))


class ScriptFilter(ProjectFilter):
    state = django_filters.ChoiceFilter("job__state", choices=State.choices)


class ScriptList(generics.ListAPIView[Script]):
    """Scripts, newest first."""

    serializer_class = ScriptSerializer
    queryset = Script.objects.none()
    filterset_class = ScriptFilter
    pagination_class = NewestFirst
    parser_classes = (SpecParser,)

    def get_queryset(self) -> QuerySet[Script]:
        return selectors.scripts_of(user_of(self.request)).select_related("project")

    @extend_schema(
        request=SPEC_BODY,
        parameters=[ProjectQuery],
        responses={201: ScriptSerializer, 400: Errors},
    )
    def post(self, request: Request) -> Response:
        """Run a script of a code package to its end."""
        script = actions.launch(user_of(request), request.data, project_in(request))
        return Response(ScriptSerializer(script).data, status.HTTP_201_CREATED)


class ScriptDetail(generics.RetrieveAPIView[Script]):
    """A script, with the runs that it has made so far."""

    serializer_class = ScriptSerializer
    queryset = Script.objects.none()

    def get_queryset(self) -> QuerySet[Script]:
        return selectors.scripts_of(user_of(self.request))

    @extend_schema(responses={204: None, 409: Detail})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete a script that has ended, with its runs. Restoring any of those restores it."""
        actions.delete(self.get_object(), user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


class ScriptStop(APIView):
    @extend_schema(request=StopOptions, responses={200: ScriptSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Stop its runs, each with a checkpoint, and then the script."""
        script = selectors.script_or_404(request, pk)
        actions.stop(script, user_of(request), **StopOptions.given(request.data))
        return Response(ScriptSerializer(script).data)


class ScriptLog(APIView):
    content_negotiation_class = ErrorsAsJson

    @logs.schema
    def get(self, request: Request, pk: int) -> HttpResponse:
        """All that the script has printed."""
        return logs.response(request, selectors.script_or_404(request, pk).job.log_chunks.all())
