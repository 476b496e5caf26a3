import shutil
import tempfile
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectQuery, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.imports import finding, services
from rlweb.imports.reported_runs import register
from rlweb.web.rest import ZIP_BODY, Errors, parsed, query_of
from trainer.report.calls import Registration


@extend_schema(exclude=True)
class Register(APIView):
    def post(self, request: Request) -> Response:
        return Response(register(user_of(request), parsed(Registration, request)).model_dump())


class FailureSerializer(serializers.Serializer[Any]):
    trial = serializers.CharField()
    error = serializers.CharField()


class ImportedSerializer(serializers.Serializer[Any]):
    runs = serializers.ListField(child=serializers.IntegerField(), help_text="New or not.")
    failures = FailureSerializer(many=True)


class ImportQuery(ProjectQuery):
    env = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=200,
        help_text="The environment's id, for event files that name none.",
    )


class Imports(APIView):
    @extend_schema(
        request=ZIP_BODY,
        parameters=[ImportQuery],
        responses={200: ImportedSerializer, 400: Errors},
    )
    def post(self, request: Request) -> Response:
        """Import the trial folders and event files in a zip. Only what is new is added."""
        project = project_for(user_of(request), project_in(request))
        env = query_of(ImportQuery, request)["env"]
        with tempfile.TemporaryFile() as file:
            if request.stream:
                shutil.copyfileobj(request.stream, file)
            trials = finding.find_in_zip(file)
            outcomes = list(services.import_trials(user_of(request), trials, project, env))
        return Response(services.summary_of(outcomes))
