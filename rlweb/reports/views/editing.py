"""Writing a report, freezing it and deleting it. No refusal loses what was typed."""

import difflib
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from rlweb.accounts.access import may_change, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.reports import document, selectors, services
from rlweb.reports.models import Report
from rlweb.reports.views.reading import figure_response
from rlweb.web.errors import Conflict, InvalidInput, conflicts_as_messages
from rlweb.web.queries import is_an_id


def _version_in(request: HttpRequest) -> int:
    """Returns the version that a form was drawn from. No report has version 0."""
    typed = request.POST.get("version", "")
    return int(typed) if is_an_id(typed) else 0


@require_POST
def create(request: HttpRequest) -> HttpResponse:
    user, typed = user_of(request), request.POST
    project = project_for(user, project_in(request))
    try:
        report = services.create(user, project, typed.get("title", ""), typed.get("text", ""))
    except InvalidInput as error:
        return _unsaved(request, str(error), HTTPStatus.BAD_REQUEST)
    return redirect("report-edit", report.pk)


def _unsaved(request: HttpRequest, reason: str, status: HTTPStatus) -> HttpResponse:
    """Shows a text that its report cannot take, and offers to save it as a new one."""
    return render(request, "reports/unsaved.html", {"reason": reason}, status=status)


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    if request.method == "POST":
        return _save(request, pk)
    report = selectors.report_or_404(request, pk)
    if not may_change(request, report):
        return redirect(report)
    if report.frozen_at:
        messages.info(request, "The report is frozen. Make a copy to change it.")
        return redirect(report)
    typed = {"title": report.title, "text": report.text, "version": report.version}
    return render(request, "reports/edit.html", {"report": report, "typed": typed})


def _save(request: HttpRequest, pk: int) -> HttpResponse:
    title, text = request.POST.get("title", ""), request.POST.get("text", "")
    version = _version_in(request)
    context: dict[str, Any] = {"typed": {"title": title, "text": text, "version": version}}
    try:
        report = selectors.report_or_404(request, pk)
        saved = services.edit(report, user_of(request), version, title, text)
    except (Http404, Report.DoesNotExist):
        reason = "The report is gone: deleted, or not yours to see."
        return _unsaved(request, reason, HTTPStatus.NOT_FOUND)
    except PermissionDenied as error:
        return _unsaved(request, str(error), HTTPStatus.FORBIDDEN)
    except InvalidInput as error:
        context |= {"report": report, "errors": error.errors}
        return render(request, "reports/edit.html", context, status=HTTPStatus.BAD_REQUEST)
    except services.ChangedMeanwhile as error:
        report = error.report
        context["typed"]["version"] = report.version  # Having seen this, the user may overwrite it.
        context |= {"report": report, "lines": _differences(report, title, text)}
        return render(request, "reports/edit.html", context, status=HTTPStatus.CONFLICT)
    except Conflict:
        return _unsaved(request, "The report has been frozen meanwhile.", HTTPStatus.CONFLICT)
    if saved.text != document.cleaned(text):
        messages.info(request, "What was added to the report while you wrote is at its end.")
    return redirect(f"{saved.get_absolute_url()}#saved")


def _differences(report: Report, title: str, text: str) -> list[tuple[str, str]]:
    """Returns the lines that saving would remove and add, for `diff_lines.html`."""
    saved, typed = [report.title, *report.text.splitlines()], [title, *text.splitlines()]
    kinds = {"+": "added", "-": "removed", "@": "hunk"}
    lines = list(difflib.unified_diff(saved, typed, lineterm="", n=2))[2:]
    return [(kinds.get(line[:1], "same"), line) for line in lines]


@require_POST
def preview(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders a text that is not saved, or with `block` the figure of one of its blocks."""
    report = selectors.report_or_404(request, pk)
    try:
        text = document.cleaned(request.POST.get("text", ""))
    except InvalidInput as error:
        return render(request, "errors.html", {"errors": error.errors})
    if key := request.POST.get("block"):
        report.frozen_at = None  # If it was frozen meanwhile, this text is still a live one.
        return figure_response(request, report, text, key)
    return render(request, "reports/parts.html", {"parts": document.parts_of(text)})


@require_POST
def freeze(request: HttpRequest, pk: int) -> HttpResponse:
    report = selectors.report_or_404(request, pk)
    with conflicts_as_messages(request):
        services.freeze(report, user_of(request), _version_in(request))
    return redirect(report)


@require_POST
def copy(request: HttpRequest, pk: int) -> HttpResponse:
    copied = services.copy(selectors.report_or_404(request, pk), user_of(request))
    return redirect("report-edit", copied.pk)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    report = selectors.report_or_404(request, pk)
    services.delete(report, user_of(request))
    messages.success(request, f"Deleted the report {report}.")
    return redirect("reports")
