"""A run's Checkpoints, Config and Log tabs, and the pulse that keeps a tab up to date."""

from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET
from django_htmx.http import trigger_client_event

from rlweb.runs.models import Run
from rlweb.runs.selectors import runs
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, total_bytes
from rlweb.runs.selectors.cursors import progress_cursor, saved_cursor
from rlweb.runs.selectors.retention import standings_of
from rlweb.runs.views import logs
from rlweb.web.parameters import takes
from trainer.spec import yaml_io
from trainer.spec.paths import spec_from, values_of


def _fast_path(parts: dict[str, Any]) -> dict[str, Any]:
    """Returns the parts in use, and the others under their reasons, each of which comes once."""
    by_reason: dict[str, list[str]] = {}
    for part, reason in parts["not_used"].items():
        by_reason.setdefault(reason, []).append(part.replace("_", " "))
    used = [part.replace("_", " ") for part in parts["used"]]
    return {"used": used, "not_used": list(by_reason.items())}


def _checkpoints(run: Run) -> dict[str, Any]:
    return {
        "jobs": run.training_jobs,
        "saving": run.parsed_spec.checkpoints,
        "disk_use": checkpoints_of_run(run).aggregate(bytes=total_bytes())["bytes"],
        "standings": standings_of(run),
    }


def _config(run: Run) -> dict[str, Any]:
    job = run.job
    context: dict[str, Any] = {
        "yaml": yaml_io.write(run.spec),
        "placement": runs.placement_of(job) if job else [],
        "fast_path": _fast_path(job.fast_path) if job and job.fast_path else None,
        "effective": yaml_io.write(job.effective_config) if job else "",
    }
    if built := run.parsed_spec.built:
        values = built.values | values_of({"config": run.spec.get("config")})
        context |= {"built": built, "built_values": yaml_io.write(spec_from(values).get("config"))}
    return context


_CONTEXTS = {"checkpoints": _checkpoints, "config": _config}
"""The tabs whose parts come with the pulse, when what is saved of the run has changed."""


@require_GET
def saved_tab(request: HttpRequest, pk: int, tab: str) -> HttpResponse:
    run = runs.run_or_404(request, pk)
    context = {"run": run, "job": run.job, "saved_tab": tab, "saved": saved_cursor(run)}
    return render(request, f"runs/{tab}_tab.html", context | _CONTEXTS[tab](run))


@takes("cursor", "state", "tab", "saved")
@require_GET
def pulse(request: HttpRequest, pk: int) -> HttpResponse:
    """Answers 204 until the run has changed. The heading of its tabs polls this."""
    run, seen = runs.run_or_404(request, pk), request.GET
    tab = seen.get("tab", "")
    saved = saved_cursor(run) if tab in _CONTEXTS else ""
    context = {
        "run": run,
        "job": run.job,
        "saved_tab": tab,
        "saved": saved,
        "state_changed": seen.get("state") != run.state,
        "saved_changed": bool(saved) and seen.get("saved") != saved,
    }
    if context["saved_changed"]:
        context |= _CONTEXTS[tab](run)
    elif seen.get("cursor") == progress_cursor(run):
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    response = render(request, "runs/pulse_update.html", context)
    return trigger_client_event(response, "run-changed", after="swap")


@takes("q")
@require_GET
def log_tab(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "runs/log_tab.html", {"run": runs.run_or_404(request, pk)})


@takes(*logs.PARAMETERS)
@require_GET
def log_lines(request: HttpRequest, pk: int) -> HttpResponse:
    return logs.lines(request, runs.log_chunks_of(runs.run_or_404(request, pk)))


@require_GET
def log_download(request: HttpRequest, pk: int) -> HttpResponse:
    return logs.download(runs.log_chunks_of(runs.run_or_404(request, pk)), f"run-{pk}.log")
