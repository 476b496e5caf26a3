import json
from collections.abc import Iterator
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from rlweb.accounts.access import project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.imports import finding, services
from rlweb.web.errors import InvalidInput
from rlweb.web.parameters import takes


@takes("project")
@require_http_methods(["GET", "POST"])
def upload(request: HttpRequest) -> HttpResponseBase:
    """Shows the import page.

    A POST is answered with a line of JSON for each trial, as it is done.
    """
    if request.method == "GET":
        return render(request, "imports/upload.html")
    project = project_for(user_of(request), project_in(request))
    try:
        if "zip" not in request.FILES:
            raise InvalidInput({"zip": ["Choose a file."]})
        file: Any = request.FILES["zip"]
        trials = finding.find_in_zip(file.file, file.name.removesuffix(".zip"))
    except InvalidInput as error:
        return JsonResponse({"errors": error.errors}, status=HTTPStatus.BAD_REQUEST)

    def lines() -> Iterator[str]:
        env = request.POST.get("env", "")
        for outcome in services.import_trials(user_of(request), trials, project, env):
            yield json.dumps(asdict(outcome) | {"news": outcome.news, "of": len(trials)}) + "\n"

    return StreamingHttpResponse(lines(), content_type="application/jsonl")
