"""The list of reports, a report's page, and its figures, which the page asks for one by one."""

import orjson
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET

from rlweb.accounts.authentication import user_of
from rlweb.artifacts.downloads import serve
from rlweb.reports import document, selectors, standalone
from rlweb.reports.models import FrozenBlock, Report
from rlweb.web.errors import conflicts_as_messages
from rlweb.web.parameters import takes


@takes("q", "page")
@require_GET
def report_list(request: HttpRequest) -> HttpResponse:
    reports = selectors.reports_of(user_of(request)).defer("text", "additions")
    for word in request.GET.get("q", "").split()[:20]:
        reports = reports.filter(Q(title__icontains=word) | Q(text__icontains=word))
    page = Paginator(reports.order_by("-saved_at"), 50).get_page(request.GET.get("page"))
    return render(request, "reports/list.html", {"page": page})


@require_GET
def report_page(request: HttpRequest, pk: int) -> HttpResponse:
    report = selectors.report_or_404(request, pk)
    context = {"report": report, "parts": document.parts_of(report.text)}
    return render(request, "reports/report.html", context)


@require_GET
def figure(request: HttpRequest, pk: int, block: str) -> HttpResponse:
    report = selectors.report_or_404(request, pk)
    return figure_response(request, report, report.text, block)


def figure_response(request: HttpRequest, report: Report, text: str, key: str) -> HttpResponse:
    """Returns, as JSON, the figure of the block in `text` that has this key."""
    block = next((block for block in document.blocks_in(text) if block.key == key), None)
    if block is None:
        raise Http404
    shown = selectors.figure_of(report, block, user_of(request))
    reply = {
        "html": shown.html,
        "data": orjson.Fragment(shown.data),
        "files": {name: file.url for name, file in shown.files.items()},
        "error": shown.error,
        "is_live": shown.is_live,
    }
    return HttpResponse(orjson.dumps(reply), "application/json")


@require_GET
def frozen_file(request: HttpRequest, pk: int, part: str) -> HttpResponseBase:
    user = user_of(request)
    blocks = FrozenBlock.objects.filter(report__in=selectors.reports_of(user))
    frozen = get_object_or_404(blocks.only("files", "projects"), pk=pk)
    if part not in frozen.files or not selectors.may_see(user, frozen):
        raise Http404
    key, _ = frozen.files[part]
    return serve(request, key, key.rpartition("-")[2], version=f"{pk}-{part}")


@require_GET
def download_page(request: HttpRequest, pk: int) -> HttpResponse:
    report = selectors.report_or_404(request, pk)
    with conflicts_as_messages(request):
        return standalone.response(request, report)
    return redirect(report)
