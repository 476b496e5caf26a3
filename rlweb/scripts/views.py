from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import trigger_client_event

from rlweb.accounts.access import project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project, User
from rlweb.accounts.selectors import changeable_by
from rlweb.packages import selectors as packages
from rlweb.packages import variables
from rlweb.packages.models import Package, Snapshot
from rlweb.runs.selectors import scores
from rlweb.runs.selectors.cursors import cursor_for
from rlweb.runs.views import logs
from rlweb.runs.views.runs import show_deleted_message
from rlweb.scripts import selectors, typed
from rlweb.scripts.forms import ScriptForm
from rlweb.scripts.models import Script
from rlweb.scripts.services import actions
from rlweb.web.errors import conflicts_as_messages
from rlweb.web.parameters import takes

RUNS_SHOWN = 100


@takes("page")
@require_GET
def script_list(request: HttpRequest) -> HttpResponse:
    scripts = selectors.with_run_counts(selectors.scripts_of(user_of(request)))
    listed = scripts.select_related("project", "owner").order_by("-pk")
    page = Paginator(listed, 50).get_page(request.GET.get("page"))
    return render(request, "scripts/list.html", {"page": page})


@takes("file")
@require_http_methods(["GET", "POST"])
def new(request: HttpRequest, reference: str) -> HttpResponse:
    """Shows the form that launches a script of a package."""
    snapshot = packages.snapshot_or_404(user_of(request), reference)
    return _launching(request, snapshot, {"package": reference, "script": request.GET.get("file")})


@require_http_methods(["GET", "POST"])
def again(request: HttpRequest, pk: int) -> HttpResponse:
    """Shows that form, filled in as a script was launched."""
    script = selectors.script_or_404(request, pk)
    if script.job.snapshot is None:
        raise Http404
    return _launching(request, script.job.snapshot, ScriptForm.as_launched(script), script)


def _project_to_run(package: Package, user: User) -> Project:
    """Returns the package's project, or for its viewer one of their own that may use it."""
    own = changeable_by(user)
    able = (project for project in own if packages.usable_in(project).contains(package))
    return package.project if package.project in own else next(able, package.project)


def _launching(
    request: HttpRequest, snapshot: Snapshot, initial: dict[str, Any], earlier: Script | None = None
) -> HttpResponse:
    user, is_sent = user_of(request), request.method == "POST"
    home = earlier.project if earlier else _project_to_run(snapshot.package, user)
    form = ScriptForm(snapshot, request.POST if is_sent else None, initial=initial)
    if is_sent:
        project = project_for(user, project_in(request) or home)
        if form.is_valid() and (script := form.launch(user, project, earlier)):
            return redirect(script)
    context = {
        "form": form,
        "snapshot": snapshot,
        "earlier": earlier,
        "may_run": is_sent or home in changeable_by(user),
        "project": "" if is_sent else home,
    }
    status = HTTPStatus.BAD_REQUEST if is_sent else HTTPStatus.OK
    return render(request, "scripts/new.html", context, status=status)


def _status(script: Script) -> dict[str, Any]:
    job = script.job
    progress = list(script.runs.values_list("pk", "state", "reason", "iteration"))
    latest = script.runs.reverse().select_related("trial__configuration__sweep")[:RUNS_SHOWN]
    sweeps = list(script.sweeps)
    states = [(sweep.pk, sweep.state) for sweep in sweeps]
    return {
        "script": script,
        "sweeps": sweeps,
        "job": job,
        "run_count": len(progress),
        "rows": lambda: [(run, scores.headline_of(run)) for run in list(latest)[::-1]],
        "cursor": cursor_for(job.state, job.reason, job.events_stored, progress, states),
    }


@require_GET
def script_page(request: HttpRequest, pk: int) -> HttpResponse:
    script = selectors.script_or_404(request, pk)
    snapshot = script.job.snapshot
    context = {
        "snapshot": snapshot,
        "overrides": typed.write_overrides(script.job.spec),
        "variables": variables.names_in(script.job.spec),
        "hidden": packages.parsed(snapshot).hidden if snapshot else (),
    }
    return render(request, "scripts/script.html", _status(script) | context)


@takes("cursor", "state")
@require_GET
def status(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders the script's state and its runs, or 204 if they and its log have not changed."""
    script = selectors.script_or_404(request, pk)
    context = _status(script)
    if request.GET.get("cursor") == context["cursor"]:
        return HttpResponse(status=HTTPStatus.NO_CONTENT)
    context["state_changed"] = request.GET.get("state") != script.job.state
    response = render(request, "scripts/status_update.html", context)
    return trigger_client_event(response, "script-changed", after="swap")


@takes(*logs.PARAMETERS)
@require_GET
def log(request: HttpRequest, pk: int) -> HttpResponse:
    return logs.lines(request, selectors.script_or_404(request, pk).job.log_chunks.all())


@require_GET
def log_download(request: HttpRequest, pk: int) -> HttpResponse:
    chunks = selectors.script_or_404(request, pk).job.log_chunks.all()
    return logs.download(chunks, f"script-{pk}.log")


@require_POST
def stop(request: HttpRequest, pk: int) -> HttpResponse:
    script = selectors.script_or_404(request, pk)
    actions.stop(script, user_of(request), force="force" in request.POST)
    return redirect(script)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    script = selectors.script_or_404(request, pk)
    with conflicts_as_messages(request):
        if actions.delete(script, user_of(request)):
            show_deleted_message(request, f"{script.name}, with its runs")
        else:
            messages.success(request, f"Deleted {script.name}.")
        return redirect("scripts")
    return redirect(script)
