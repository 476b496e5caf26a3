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
from rlweb.imports import services
from rlweb.imports.reported_runs import register
from rlweb.web.rest import ZIP_BODY, Errors, parsed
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


class Imports(APIView):
    @extend_schema(
        request=ZIP_BODY,
        parameters=[ProjectQuery],
        responses={200: ImportedSerializer, 400: Errors},
    )
    def post(self, request: Request) -> Response:
        """Import the trial folders in the zip that is the body. Only what is new is added."""
        project = project_for(user_of(request), project_in(request))
        with tempfile.TemporaryFile() as file:
            if request.stream:
                shutil.copyfileobj(request.stream, file)
            outcomes = list(
                services.import_trials(user_of(request), services.find_in_zip(file), project)
            )
        return Response(services.summary_of(outcomes))
