"""A run's Diagnosis tab."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from rlweb.accounts.authentication import user_of
from rlweb.alerts import selectors
from rlweb.alerts.diagnosis import Check, Diagnosis, diagnose
from rlweb.alerts.history import History
from rlweb.alerts.kinds import KINDS
from rlweb.alerts.progress import Progress
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors import changes, resuming
from rlweb.runs.selectors.runs import run_or_404
from rlweb.runs.services import resume_and_fork
from rlweb.web.errors import INPUT_ERRORS, Conflict
from trainer.diagnostics import names
from trainer.spec import yaml_io
from trainer.spec.paths import spec_from

_START = ("checkpoint", "weights")


@dataclass(frozen=True)
class ShownFinding:
    check: Check
    chart_note: str
    changes: list[tuple[str, str, str]]
    """Each setting's path, its value now, and its value with the fix."""
    body: str
    """The fix as the fork route takes it. It is empty if no click can launch one."""
    start: Checkpoint | None
    is_endless: bool
    """Whether the run that it launches would have no stop condition."""
    editor_url: str
    consequences: list["ShownFinding"]


def _shown(run: Run, history: History, check: Check) -> ShownFinding:
    body, fix, evidence = selectors.fix_of(run, check), check.outcome.fix, check.outcome.evidence
    start = resuming.chosen_checkpoint(run, body.get("checkpoint")) if body else None
    values = fix.changes if fix else {}
    editor_url = ""
    if body or (values and run.algorithm and not run.is_launched):
        edits = {
            key: value for key, value in (body or spec_from(values)).items() if key not in _START
        }
        origin = {"fork": start.pk} if start else {"run": run.pk, "weights": "fresh"}
        editor_url = f"{reverse('editor')}?{urlencode(origin | {'changes': json.dumps(edits)})}"
    is_ours = evidence and evidence.metric.startswith(f"{names.OF_MODULES}/")
    return ShownFinding(
        check,
        names.STATISTICS[evidence.metric.rpartition("/")[2]] if evidence and is_ours else "",
        [
            (path, _written(history.settings.get(path)), _written(value))
            for path, value in values.items()
        ],
        json.dumps(body) if body else "",
        start,
        bool(body) and not (run.parsed_spec.stop or resuming.steps_in_script(run)),
        editor_url,
        [_shown(run, history, consequence) for consequence in check.consequences],
    )


def _written(value: object) -> str:
    return "unset" if value is None else yaml_io.write_inline(value)


def _since_the_parent(parent: Run, diagnosis: Diagnosis) -> list[tuple[str, str]]:
    """Returns the title of each cause that was found in the parent, and what has become of it."""
    passed = {check.kind.name: check.outcome for check in diagnosis.passed}
    causes = {alert["kind"] for alert in parent.alerts if not alert.get("caused_by")}
    fates = []
    for kind in (kind for kind in KINDS if kind.name in causes and not kind.of_job):
        if diagnosis.finding(kind.name):
            fates.append((kind.title, "still found"))
        elif kind.name in passed and not passed[kind.name].is_early:
            fates.append((kind.title, "gone"))
        else:
            fates.append((kind.title, "too early to say"))
    return fates


def _context(request: HttpRequest, pk: int) -> dict[str, Any]:
    run = run_or_404(request, pk)
    history = selectors.history_of(run)
    diagnosis = diagnose(history, run)
    return {
        "run": run,
        "diagnosis": diagnosis,
        "findings": [_shown(run, history, check) for check in diagnosis.causes],
        "score": Progress(history).score.metric or "return_mean",
        "marks": changes.marks_of(run),
        "fates": _since_the_parent(run.parent, diagnosis) if run.parent else [],
    }


@require_GET
def diagnosis_page(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "alerts/diagnosis.html", _context(request, pk))


@require_GET
def findings(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "alerts/findings.html", _context(request, pk))


@require_POST
def launch_fix(request: HttpRequest, pk: int) -> HttpResponse:
    """Launches the fix that the page showed, which may no longer be the latest."""
    run = run_or_404(request, pk)
    try:
        body = yaml_io.read(request.POST.get("fix", ""))
    except yaml_io.Unreadable:
        body = None
    if not isinstance(body, dict):
        raise BadRequest("This is not a finding's form.")
    try:
        launched = resume_and_fork.fork_as_asked(user_of(request), run, body)
    except (*INPUT_ERRORS, Conflict) as error:
        messages.error(request, f"Not launched. {error}")
        return redirect("diagnosis", run.pk)
    return redirect("diagnosis", launched.pk)
