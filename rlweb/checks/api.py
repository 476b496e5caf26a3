from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectQuery, project_in
from rlweb.accounts.authentication import user_of
from rlweb.checks import selectors, services
from rlweb.checks.models import Check
from rlweb.runs.models import Job
from rlweb.web.rest import SPEC_BODY, Errors, SpecParser


class CheckSerializer(serializers.ModelSerializer[Check]):
    state = serializers.CharField(source="job.state", help_text="`finished` if it passed.")
    reason = serializers.CharField(source="job.reason")
    own_traceback = serializers.CharField(source="job.own_traceback")
    traceback = serializers.CharField(source="job.traceback")

    class Meta:
        model = Check
        fields = (
            *("id", "state", "reason", "own_traceback", "traceback"),
            *("agents", "played", "warnings", "frame", "text", "modules"),
        )


class CheckList(APIView):
    parser_classes = (SpecParser,)

    @extend_schema(
        request=SPEC_BODY,
        parameters=[ProjectQuery],
        responses={201: CheckSerializer, 400: Errors},
    )
    def post(self, request: Request) -> Response:
        """Try a spec's environment and modules in a small job."""
        check = services.start(user_of(request), request.data, project_in(request))
        return Response(CheckSerializer(check).data, status.HTTP_201_CREATED)


class CheckDetail(generics.RetrieveAPIView[Check]):
    """What a check has found so far."""

    serializer_class = CheckSerializer
    queryset = Check.objects.none()

    def get_queryset(self) -> QuerySet[Check]:
        return selectors.checks_of(user_of(self.request))


class SetupTestSerializer(CheckSerializer):
    state = serializers.CharField(
        source="job.state", help_text="`finished` once every probe has run, whatever they found."
    )
    outcome = serializers.CharField(help_text="`passed`, `failed` or `unclear`; before, the state.")
    summary = serializers.SerializerMethodField()
    broken = serializers.SerializerMethodField()
    notes = serializers.ListField(source="warnings", child=serializers.CharField())

    class Meta:
        model = Check
        fields = (
            *("id", "state", "reason", "own_traceback", "traceback"),
            *("outcome", "summary", "broken", "probes", "notes"),
        )

    def get_summary(self, check: Check) -> str:
        return selectors.summary_of(check)

    def get_broken(self, check: Check) -> list[dict[str, Any]]:
        return selectors.broken_steps(check)


class SetupTestList(APIView):
    parser_classes = (SpecParser,)

    @extend_schema(
        request=SPEC_BODY,
        parameters=[ProjectQuery],
        responses={201: SetupTestSerializer, 400: Errors},
    )
    def post(self, request: Request) -> Response:
        """Train a spec's network, Learner and connectors on the probe environments."""
        test = services.start_setup_test(user_of(request), request.data, project_in(request))
        return Response(SetupTestSerializer(test).data, status.HTTP_201_CREATED)


class SetupTestDetail(generics.RetrieveAPIView[Check]):
    """What a setup test has found so far."""

    serializer_class = SetupTestSerializer
    queryset = Check.objects.none()

    def get_queryset(self) -> QuerySet[Check]:
        return selectors.checks_of(user_of(self.request)).filter(job__kind=Job.Kind.PROBE)
