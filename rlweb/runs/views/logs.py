"""The replies that give a log, a run's or a script's."""

from dataclasses import asdict

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse

from rlweb.runs.models import LogChunk
from rlweb.runs.selectors import logs
from rlweb.runs.selectors.runs import text_of_log
from rlweb.web.queries import whole_number

PARAMETERS = ("after", "before", "q", "around")


def lines(request: HttpRequest, log: QuerySet[LogChunk]) -> HttpResponse:
    """Returns a part of the log: by default its end.

    `after` and `before` are cursors from an earlier reply, `q` is a text to search for, and
    `around` is the number of a line that a search has found.
    """
    if wanted := request.GET.get("q"):
        return JsonResponse(asdict(logs.search(text_of_log(log), wanted)))
    if line := whole_number(request, "around"):
        return JsonResponse({"lines": logs.lines_around(text_of_log(log), line)})
    if (after := whole_number(request, "after")) is not None:
        return JsonResponse(asdict(logs.stretch_after(log, after)))
    return JsonResponse(asdict(logs.stretch_before(log, whole_number(request, "before"))))


def download(log: QuerySet[LogChunk], file_name: str) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return HttpResponse(text_of_log(log), "text/plain; charset=utf-8", headers=headers)
