import re
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import trigger_client_event

from rlweb.accounts.access import may_change
from rlweb.accounts.authentication import user_of
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.selectors import heartbeat
from rlweb.runs.models import Run
from rlweb.runs.selectors import changes, runs, scores, snippets
from rlweb.runs.selectors.cursors import cursor_for, progress_cursor, saved_cursor
from rlweb.runs.services import actions, labels
from rlweb.runs.services.deletion import KEPT_FOR
from rlweb.web import disk
from rlweb.web.errors import InvalidInput, conflicts_as_messages
from rlweb.web.parameters import takes
from trainer.spec.blocks import stopping
from trainer.spec.differences import differences


def _short_windows(run: Run) -> list[scores.Score]:
    """Returns the means that a stop condition watches, and whose windows are not full."""
    metrics = (stopping.bounds(*condition)[0] for condition in run.spec.get("stop", {}).items())
    return [
        scores.Score(run, metric, None, window)
        for metric in metrics
        if (window := scores.short_window(run, metric))
    ]


def _status(request: HttpRequest, run: Run) -> dict[str, Any]:
    down = [
        component.label
        for component in Heartbeat.Component
        if run.is_live and not heartbeat(component).is_fresh
    ]
    saved = saved_cursor(run)
    # The disk is looked at here too: once it is full, no alert can be stored.
    alerts = [alert for alert in run.alerts if alert["kind"] != "disk"]
    if run.is_live and (low := disk.warning()):
        alerts.append({"kind": "disk", "text": low})
    return {
        "run": run,
        "untracked": runs.untracked_in(run),
        "job": run.job,
        "down": down,
        "alerts": alerts,
        "saved": saved,
        "cursor": cursor_for(saved, run.reason, progress_cursor(run), down, alerts),
        "progress": runs.progress_of(run),
        "headline": scores.headline_of(run),
        "best": scores.best_of(run),
        "awaited": _short_windows(run),
        "goals": [stopping.describe(*condition) for condition in run.spec.get("stop", {}).items()],
        "connection": lambda: may_change(request, run) and snippets.connection_to(run.job),
        "polls_status": True,
    }


def _back_to_tab(request: HttpRequest, run: Run) -> HttpResponse:
    """Redirects to the run's tab that a form was sent from."""
    tab = request.POST.get("tab", "")
    return redirect(tab if re.fullmatch(rf"{run.get_absolute_url()}/[a-z]+", tab) else run)


@takes("q")
@require_http_methods(["GET", "POST"])
def run_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Shows a run's status and charts. A POST saves its notes and tags."""
    run = runs.run_or_404(request, pk)
    typed = request.POST
    refusal = ""
    if request.method == "POST":
        try:
            labels.describe(run, typed.get("notes", ""), typed.get("tags", ""), "archived" in typed)
            return _back_to_tab(request, run)
        except InvalidInput as error:
            refusal = str(error)
    context: dict[str, Any] = {
        "labels_refusal": refusal,
        "lineage": runs.lineage_of(run),
        "has_pipeline": run.is_launched and run.parsed_spec.has_pipeline,
    }
    if run.forked_from:
        context["changes"] = differences(changes.spec_at(run.forked_from), run.parsed_spec)
    elif run.parent and run.parent.algorithm and run.algorithm:
        context["changes"] = differences(run.parent.parsed_spec, run.parsed_spec)
    return render(
        request,
        "runs/run.html",
        _status(request, run) | context,
        status=HTTPStatus.BAD_REQUEST if refusal else HTTPStatus.OK,
    )


@takes("cursor", "state", "saved")
@require_GET
def status(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders the run's status, or 204 if it has not changed.

    The Charts tab polls this in place of the pulse, and refreshes its other parts when it changes.
    """
    context = _status(request, runs.run_or_404(request, pk))
    if request.GET.get("cursor") == context["cursor"]:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    context["state_changed"] = request.GET.get("state") != context["run"].state
    context["saved_changed"] = request.GET.get("saved") != context["saved"]
    response = render(request, "runs/status_update.html", context)
    return trigger_client_event(response, "run-changed", after="swap")


@require_POST
def stop(request: HttpRequest, pk: int) -> HttpResponse:
    run = runs.run_or_404(request, pk)
    with conflicts_as_messages(request):
        actions.stop(run, user_of(request), force="force" in request.POST)
    return _back_to_tab(request, run)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    run = runs.run_or_404(request, pk)
    with conflicts_as_messages(request):
        actions.delete(run, user_of(request))
        show_deleted_message(request, run.name)
        return redirect("runs")
    return redirect(run)


def show_deleted_message(request: HttpRequest, what: str) -> None:
    """Says on the next page what was deleted, and how to get it back."""
    text = 'Deleted {}. For {} days you can undo this, under <a href="{}">Deleted runs</a>.'
    messages.success(request, format_html(text, what, KEPT_FOR.days, reverse("deleted-runs")))
