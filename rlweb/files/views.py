import hashlib
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_GET

from rlweb.files import reading, selectors
from rlweb.files.models import describe_limits
from rlweb.files.selectors import Holder
from rlweb.runs.selectors.runs import run_or_404
from rlweb.scripts.selectors import script_or_404
from rlweb.web.parameters import takes
from rlweb.web.queries import whole_number

PAGE_ROWS = 50
_QUERY = ("q", "page", "file", "cursor")


@takes(*_QUERY)
@require_GET
def run_files(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_or_404(request, pk)
    context = {"run": run, "zip": reverse("api-run-files-zip", args=[pk])}
    return _render(request, Holder.of(run), "files/run.html", context)


@takes(*_QUERY)
@require_GET
def script_files(request: HttpRequest, pk: int) -> HttpResponse:
    script = script_or_404(request, pk)
    context = {"script": script, "zip": reverse("api-script-files-zip", args=[pk])}
    return _render(request, Holder.of(script), "files/script.html", context)


def _render(
    request: HttpRequest, holder: Holder, template: str, context: dict[str, Any]
) -> HttpResponse:
    """Renders the page. A poll has a cursor, and gets the list alone, or 204 if nothing is new."""
    cursor = hashlib.sha256(repr(holder.version()).encode()).hexdigest()[:16]
    if request.GET.get("cursor") == cursor:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    named, search = selectors.by_name(holder.files), request.GET.get("q", "").strip()
    found = [(name, file) for name, file in named.items() if search.casefold() in name.casefold()]
    wanted = whole_number(request, "file")
    at = next((at for at, (_, file) in enumerate(found) if file.pk == wanted), None)
    page = Paginator(found, PAGE_ROWS).get_page(
        request.GET.get("page") or 1 + (at or 0) // PAGE_ROWS
    )
    context |= {
        "page": page,
        "count": len(named),
        "size": sum(file.size for file in named.values()),
        "has_places": len({file.folder for file in named.values()}) > 1,
        "has_shared": holder.run and any(file.run_id is None for file in named.values()),
        "omissions": holder.omissions,
        "is_live": holder.is_live,
        "limits": describe_limits(),
        "search": search,
        "address": f"{request.path}?{urlencode({'q': search})}&" if search else f"{request.path}?",
        "cursor": cursor,
    }
    if found:
        at = page.start_index() - 1 if at is None else at
        context |= {"name": found[at][0], "file": found[at][1]}
        context["previous"] = found[at - 1][1] if at else None
        context["next"] = found[at + 1][1] if at + 1 < len(found) else None
    if "cursor" in request.GET and wanted and found:
        return render(request, "files/list.html", context)
    if found:
        context["preview"] = reading.preview_of(context["file"])
    return render(request, "files/browser.html" if "cursor" in request.GET else template, context)
