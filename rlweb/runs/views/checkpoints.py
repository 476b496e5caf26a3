"""Saving, pinning and deleting checkpoints, and the page that resumes a run."""

from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from rlweb.accounts.authentication import user_of
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import scores
from rlweb.runs.selectors.runs import checkpoint_or_404, run_or_404
from rlweb.runs.services import checkpoints, resume_and_fork
from rlweb.runs.services import trust as trusting
from rlweb.web.errors import INPUT_ERRORS, Conflict, conflicts_as_messages
from rlweb.web.parameters import takes
from trainer.spec.blocks import stopping
from trainer.spec.paths import spec_from, values_of


@require_POST
def save(request: HttpRequest, pk: int) -> HttpResponse:
    run = run_or_404(request, pk)
    with conflicts_as_messages(request):
        checkpoints.ask_for_one(run)
        return redirect(f"{run.get_absolute_url()}#checkpoints")
    return redirect(run)


@require_POST
def pin(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = checkpoint_or_404(request, pk)
    with conflicts_as_messages(request):
        checkpoints.pin(checkpoint, is_pinned="unpin" not in request.POST)
    return redirect(checkpoint)


@require_POST
def trust(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = checkpoint_or_404(request, pk)
    with conflicts_as_messages(request):
        trusting.trust(user_of(request), checkpoint)
    return redirect(checkpoint)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = checkpoint_or_404(request, pk)
    with conflicts_as_messages(request):
        checkpoints.delete(checkpoint, user_of(request))
        messages.success(request, f"Deleted the checkpoint of {checkpoint}.")
        return redirect(checkpoint.run)
    return redirect(checkpoint)


@takes("checkpoint")
@require_http_methods(["GET", "POST"])
def resume(request: HttpRequest, pk: int) -> HttpResponse:
    run, given = run_or_404(request, pk), request.POST or request.GET
    typed = {path: given.get(path, "").strip() for path in stopping.SETTINGS}
    start: Checkpoint | None = None
    errors: dict[str, list[str]] = {}
    try:
        start = resume_and_fork.chosen(run, given.get("checkpoint"))
        if "fork" in request.POST and (origin := start or resume_and_fork.start_of(run)):
            return redirect(reverse("editor", query={"fork": origin.pk}))
        if request.method == "POST" and "fork" not in request.POST:
            stop = spec_from({path: text for path, text in typed.items() if text}).get("stop", {})
            resume_and_fork.resume(run, user_of(request), stop, start)
            return redirect(run)
    except INPUT_ERRORS as error:
        errors = error.errors
    except Conflict as error:
        errors = {"run": [str(error)]}
    start = start or resume_and_fork.start_of(run)
    shown = typed if request.method == "POST" else _suggested(run, start)
    context = {
        "run": run,
        "start": start,
        "choices": [
            (checkpoint, scores.score_at(checkpoint, run, scores.headline_metric(run)))
            for checkpoint in checkpoints.all_of(run)
            if not checkpoint.is_superseded
        ],
        "fields": [(each, shown.get(path, "")) for path, each in stopping.SETTINGS.items()],
        "errors": errors,
    }
    status = HTTPStatus.BAD_REQUEST if errors else HTTPStatus.OK
    return render(request, "runs/resume.html", context, status=status)


def _suggested(run: Run, start: Checkpoint | None) -> dict[str, Any]:
    stop = run.spec.get("stop", {})
    further = values_of({"stop": resume_and_fork.further_stop(start, stop) if start else stop})
    return {path: stopping.SETTINGS[path].kind.show(value) for path, value in further.items()}
