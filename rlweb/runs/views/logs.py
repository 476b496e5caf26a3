"""The replies that give a log, a run's or a script's."""

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse

from rlweb.runs.models import LogChunk
from rlweb.runs.selectors.runs import text_of_log
from rlweb.web.queries import whole_number

MAX_CHUNKS = 500


def latest(request: HttpRequest, log: QuerySet[LogChunk]) -> HttpResponse:
    """Returns the latest text past the request's cursor, `after`, and the next cursor."""
    after = whole_number(request, "after") or 0
    chunks = list(log.filter(pk__gt=after).order_by("-pk")[:MAX_CHUNKS])[::-1]
    text = "".join(chunk.text for chunk in chunks)
    if len(chunks) == MAX_CHUNKS:
        text = "[Earlier lines are in the download.]\n" + text
    return JsonResponse({"text": text, "after": chunks[-1].pk if chunks else after})


def download(log: QuerySet[LogChunk], file_name: str) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return HttpResponse(text_of_log(log), "text/plain; charset=utf-8", headers=headers)
