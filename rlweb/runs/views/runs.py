import zlib
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.db.models import Max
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
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, total_bytes
from rlweb.runs.selectors.retention import standings_of
from rlweb.runs.services import actions, labels
from rlweb.runs.services.deletion import KEPT_FOR
from rlweb.runs.views import logs
from rlweb.web import disk
from rlweb.web.errors import InvalidInput, conflicts_as_messages
from rlweb.web.parameters import takes
from trainer.spec import yaml_io
from trainer.spec.blocks import stopping
from trainer.spec.differences import differences
from trainer.spec.paths import spec_from, values_of


def cursor_for(*seen: object) -> str:
    """Returns a short text that changes whenever any of these does."""
    return str(zlib.crc32(repr(seen).encode()))


def _short_windows(run: Run) -> list[scores.Score]:
    """Returns the means that a stop condition watches, and whose windows are not full."""
    metrics = (stopping.bounds(*condition)[0] for condition in run.spec.get("stop", {}).items())
    return [
        scores.Score(run, metric, None, window)
        for metric in metrics
        if (window := scores.short_window(run, metric))
    ]


def _fast_path(parts: dict[str, Any]) -> dict[str, Any]:
    """Returns the parts in use, and the others under their reasons, each of which comes once."""
    by_reason: dict[str, list[str]] = {}
    for part, reason in parts["not_used"].items():
        by_reason.setdefault(reason, []).append(part.replace("_", " "))
    used = [part.replace("_", " ") for part in parts["used"]]
    return {"used": used, "not_used": list(by_reason.items())}


def _status(request: HttpRequest, run: Run) -> dict[str, Any]:
    job = run.job
    jobs = run.training_jobs
    down = [
        component.label
        for component in Heartbeat.Component
        if run.is_live and not heartbeat(component).is_fresh
    ]
    kept = checkpoints_of_run(run).aggregate(last=Max("pk"), bytes=total_bytes())
    of_job = job and (job.owes_checkpoint, job.fast_path)
    live_changes = list(run.changes.all())
    answers = [(change.state, change.iteration) for change in live_changes]
    saved = cursor_for(kept, run.state, run.is_zero_sum, len(jobs), of_job, answers)
    # The disk is looked at here too: once it is full, no alert can be stored.
    alerts = [alert for alert in run.alerts if alert["kind"] != "disk"]
    if run.is_live and (low := disk.warning()):
        alerts.append({"kind": "disk", "text": low})
    logged = [stored.events_stored for stored in (job, job and job.parent) if stored]
    return {
        "run": run,
        "untracked": runs.untracked_in(run),
        "job": job,
        "jobs": jobs,
        "live_changes": live_changes,
        "yaml": lambda: yaml_io.write(run.spec),
        "can_change": lambda: not changes.why_nothing_changes(run),
        "down": down,
        "alerts": alerts,
        "saved": saved,
        "cursor": cursor_for(saved, run.reason, logged, down, alerts),
        "progress": runs.progress_of(run),
        "headline": scores.headline_of(run),
        "best": scores.best_of(run),
        "awaited": _short_windows(run),
        "goals": [stopping.describe(*condition) for condition in run.spec.get("stop", {}).items()],
        "saving": run.parsed_spec.checkpoints,
        "disk_use": kept["bytes"],
        "standings": lambda: standings_of(run),
        "connection": lambda: may_change(request, run) and snippets.connection_to(job),
        "placement": lambda: runs.placement_of(job) if job else [],
        "fast_path": lambda: _fast_path(job.fast_path) if job and job.fast_path else None,
        "effective": lambda: yaml_io.write(job.effective_config) if job else "",
    }


@takes("q")
@require_http_methods(["GET", "POST"])
def run_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Shows a run. A POST saves its notes and tags."""
    run = runs.run_or_404(request, pk)
    typed = request.POST
    refusal = ""
    if request.method == "POST":
        try:
            labels.describe(run, typed.get("notes", ""), typed.get("tags", ""), "archived" in typed)
            return redirect(run)
        except InvalidInput as error:
            refusal = str(error)
    context: dict[str, Any] = {
        "refusal": refusal,
        "labels": typed
        or {
            "notes": run.notes,
            "tags": ", ".join(map(str, run.tags.all())),
            "archived": run.is_archived,
        },
        "lineage": runs.lineage_of(run),
        "has_pipeline": run.is_launched and run.parsed_spec.has_pipeline,
    }
    if built := run.parsed_spec.built:
        values = built.values | values_of({"config": run.spec.get("config")})
        context |= {"built": built, "built_values": yaml_io.write(spec_from(values).get("config"))}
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

    The run page polls this, and refreshes its other parts when it changes.
    """
    context = _status(request, runs.run_or_404(request, pk))
    if request.GET.get("cursor") == context["cursor"]:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    context["state_changed"] = request.GET.get("state") != context["run"].state
    context["saved_changed"] = request.GET.get("saved") != context["saved"]
    response = render(request, "runs/status_update.html", context)
    return trigger_client_event(response, "run-changed", after="swap")


@takes("cursor")
@require_GET
def pulse(request: HttpRequest, pk: int) -> HttpResponse:
    """Answers 204 until the run has changed. The run's other pages poll this, to refresh."""
    run = runs.run_or_404(request, pk)
    if request.GET.get("cursor") == f"{run.state}-{run.iteration}-{run.episode_count}":
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    response = render(request, "runs/pulse.html", {"run": run})
    return trigger_client_event(response, "run-changed", after="swap")


@takes("after")
@require_GET
def log(request: HttpRequest, pk: int) -> HttpResponse:
    return logs.latest(request, runs.log_chunks_of(runs.run_or_404(request, pk)))


@require_GET
def log_download(request: HttpRequest, pk: int) -> HttpResponse:
    return logs.download(runs.log_chunks_of(runs.run_or_404(request, pk)), f"run-{pk}.log")


@require_POST
def stop(request: HttpRequest, pk: int) -> HttpResponse:
    run = runs.run_or_404(request, pk)
    with conflicts_as_messages(request):
        actions.stop(run, user_of(request), force="force" in request.POST)
    return redirect(run)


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
