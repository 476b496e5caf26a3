import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from rlweb.accounts.access import ProjectQuery, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.imports import services
from rlweb.web.parameters import takes
from rlweb.web.rest import ZIP_BODY, Errors
from trainer.spec.problems import SpecError


@takes("project")
@require_http_methods(["GET", "POST"])
def upload(request: HttpRequest) -> HttpResponseBase:
    """A POST is answered with a line of JSON for each trial, as it is done."""
    if request.method == "GET":
        return render(request, "imports/upload.html")
    project = project_for(user_of(request), project_in(request))
    try:
        if "zip" not in request.FILES:
            raise SpecError({"zip": ["Choose a file."]})
        file: Any = request.FILES["zip"]
        trials = services.find_in_zip(file.file, file.name.removesuffix(".zip"))
    except SpecError as error:
        return JsonResponse({"errors": error.errors}, status=HTTPStatus.BAD_REQUEST)

    def lines() -> Iterator[str]:
        for outcome in services.bring_in(user_of(request), trials, project):
            yield json.dumps(asdict(outcome) | {"news": outcome.news, "of": len(trials)}) + "\n"

    return StreamingHttpResponse(lines(), content_type="application/jsonl")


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
                services.bring_in(user_of(request), services.find_in_zip(file), project)
            )
        return Response(services.summary_of(outcomes))
