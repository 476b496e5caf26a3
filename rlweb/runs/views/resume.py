"""The page that resumes a run, or leads on to a fork of it."""

from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from rlweb.accounts.authentication import user_of
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import resuming, scores
from rlweb.runs.selectors.checkpoints import checkpoints_of_run
from rlweb.runs.selectors.runs import run_or_404
from rlweb.runs.services import resume_and_fork
from rlweb.web.errors import INPUT_ERRORS, Conflict
from rlweb.web.parameters import takes
from trainer.spec.blocks import stopping
from trainer.spec.paths import spec_from, values_of


@takes("checkpoint")
@require_http_methods(["GET", "POST"])
def resume(request: HttpRequest, pk: int) -> HttpResponse:
    run, given = run_or_404(request, pk), request.POST or request.GET
    typed = {path: given.get(path, "").strip() for path in stopping.SETTINGS}
    start: Checkpoint | None = None
    errors: dict[str, list[str]] = {}
    try:
        start = resuming.chosen_checkpoint(run, given.get("checkpoint"))
        if "fork" in request.POST and (origin := start or resuming.start_of(run)):
            return redirect(reverse("editor", query={"fork": origin.pk}))
        if request.method == "POST" and "fork" not in request.POST:
            stop = spec_from({path: text for path, text in typed.items() if text}).get("stop", {})
            resume_and_fork.resume(run, user_of(request), stop, start)
            return redirect(run)
    except INPUT_ERRORS as error:
        errors = error.errors
    except Conflict as error:
        errors = {"run": [str(error)]}
    start = start or resuming.start_of(run)
    shown = typed if request.method == "POST" else _suggested(run, start)
    context = {
        "run": run,
        "start": start,
        "choices": [
            (checkpoint, scores.score_at(checkpoint, run, scores.headline_metric(run)))
            for checkpoint in checkpoints_of_run(run)
            if not checkpoint.is_superseded
        ],
        "fields": [(setting, shown.get(path, "")) for path, setting in stopping.SETTINGS.items()],
        "errors": errors,
    }
    status = HTTPStatus.BAD_REQUEST if errors else HTTPStatus.OK
    return render(request, "runs/resume.html", context, status=status)


def _suggested(run: Run, start: Checkpoint | None) -> dict[str, Any]:
    stop = run.spec.get("stop", {})
    further = values_of({"stop": resuming.further_stop(start, stop) if start else stop})
    return {path: stopping.SETTINGS[path].kind.show(value) for path, value in further.items()}
