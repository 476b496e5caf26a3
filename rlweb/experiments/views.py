from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from rlweb.accounts.access import permitted_or_404
from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import changeable_by
from rlweb.checks import services as checks
from rlweb.checks.models import Check
from rlweb.checks.selectors import checks_of
from rlweb.checks.staleness import changed_since
from rlweb.checks.views import context_of
from rlweb.experiments import downloads, layout, opening, panel, selectors, services
from rlweb.experiments.editor_page import TABS, EditorPage, posted_id
from rlweb.experiments.presets import presets
from rlweb.packages import comparison
from rlweb.packages.selectors import packages_of, snapshot_in, usable_in
from rlweb.runs.selectors.planning import Plan
from rlweb.runs.services import actions as runs
from rlweb.sweeps import services as sweeps
from rlweb.web.errors import INPUT_ERRORS, Conflict
from rlweb.web.errors import refusal as refusal_page
from rlweb.web.parameters import takes
from trainer.algorithms import OFFERED
from trainer.spec import sweeping, yaml_io
from trainer.spec.differences import differences

_REFUSALS = {
    "launch": "Not launched.",
    "save": "Not saved.",
    "download": "No file was written.",
    "convert": "Not converted.",
}


@takes("project")
@require_GET
def choose(request: HttpRequest) -> HttpResponse:
    context = {
        "presets": presets().values(),
        "saved": selectors.saved_presets_of(user_of(request)).select_related("owner"),
        "algorithms": OFFERED.values(),
    }
    return render(request, "experiments/choose.html", context)


@takes(*opening.PARAMETERS, "draft")
@never_cache
@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest) -> HttpResponse:
    try:
        is_posted = request.method == "POST"
        page = EditorPage.from_request(request) if is_posted else opening.opened(request)
    except Conflict as error:
        return refusal_page(request, HTTPStatus.CONFLICT, str(error))
    refusal: dict[str, Any] = {}
    try:
        if request.method == "POST" and (response := _act(request, page)):
            return response
    except INPUT_ERRORS as error:
        said = (text for action, text in _REFUSALS.items() if action in request.POST)
        refusal = {"outcome": next(said, "Mend this first."), "errors": error.errors}
    except PermissionDenied as error:
        refusal = {"outcome": "Not allowed.", "errors": {"project": [str(error)]}}
    except Conflict as error:
        refusal = {"outcome": _REFUSALS["launch"], "errors": {"fork": [str(error)]}}
    context = {"page": page, "tabs": TABS, "refusal": refusal, "algorithms": OFFERED}
    if page.tab != "old":
        plan = page.plan(refresh_for=user_of(request))
        context |= _plan_context(request, page, plan)
        if plan.checked.spec and plan.checked.spec.built:
            page.show_built(plan.checked.spec.built)
        if page.editor:
            if "name" in refusal.get("errors", ()):
                plan.checked.problems.error("name", refusal["errors"]["name"][0])
            page.editor.packages = list(usable_in(page.project).values_list("name", flat=True))
            page.editor.show(plan.checked.problems)
            context |= panel.of_forms(page.project, page.editor.drawn_for, plan)
            context["groups_of_sections"] = layout.groups_of(page.editor, plan.checked)
    status = HTTPStatus.BAD_REQUEST if refusal else HTTPStatus.OK
    return render(request, "experiments/editor.html", context, status=status)


def _plan_context(request: HttpRequest, page: EditorPage, plan: Plan) -> dict[str, Any]:
    user = user_of(request)
    check = checks_of(user).filter(pk=posted_id(request.POST.get("check", ""))).first()
    return panel.of_plan(plan) | {
        "may_launch": page.project in changeable_by(user),
        **context_of(check),
        "changed_since_check": check and not check.is_live and changed_since(check, plan.checked),
    }


def _act(request: HttpRequest, page: EditorPage) -> HttpResponse | None:
    """Does what the pressed button says. With none, the forms are drawn for another algorithm."""
    post, user, project = request.POST, user_of(request), page.project
    if "launch" in post:
        data, anyway = page.draft(), post["launch"] == "anyway"
        if sweeping.is_sweep(data) and not page.fork:
            return redirect(sweeps.launch(user, data, project=project, anyway=anyway)[0])
        parents: dict[str, Any] = {"fork_of": page.fork_of(), "clone_of": page.cloned}
        run, _ = runs.launch(user, data, project=project, anyway=anyway, **parents)
        return redirect(run)
    if post.get("download") in downloads.FORMATS and isinstance(data := page.draft(), dict):
        return downloads.response(data, str(post["download"]), project)
    if "save" in post:
        preset = services.save_preset(user, page.draft(), project, replacing=posted_id(page.preset))
        page.preset = str(preset.pk)
        caveat = " A preset holds no checkpoint: its runs start from fresh weights."
        saved = f"Saved the preset {preset}. It is under New run."
        messages.success(request, saved + caveat if page.fork else saved)
    elif "restore" in post:
        page.restore(str(post["restore"]))
    elif "convert" in post:
        upload = request.FILES.get("old-file")
        page.convert(upload.read(yaml_io.MAX_BYTES + 1) if upload else None, str(post["convert"]))
    elif "fix" in post:
        page.apply(str(post["fix"]))
    else:
        page.open(post.get("open", page.tab))
    return None


@require_POST
def replan(request: HttpRequest) -> HttpResponse:
    """Draws the panel beside the draft again, as the user types."""
    page = EditorPage.from_request(request)
    context = _plan_context(request, page, page.plan())
    return render(request, "experiments/plan_update.html", context)


@require_POST
def start_check(request: HttpRequest) -> HttpResponse:
    return _started(request, checks.start, "Not checked.")


@require_POST
def start_setup_test(request: HttpRequest) -> HttpResponse:
    return _started(request, checks.start_setup_test, "Not tested.")


def _started(request: HttpRequest, start: Callable[..., Check], refusal: str) -> HttpResponse:
    try:
        page = EditorPage.from_request(request)
        context = context_of(start(user_of(request), page.draft(), page.project))
    except INPUT_ERRORS as error:
        context = {"refused": error.errors, "refused_as": refusal}
    return render(request, "checks/panel.html", context)


@require_POST
def delete_preset(request: HttpRequest, pk: int) -> HttpResponse:
    preset = permitted_or_404(request, selectors.saved_presets_of(user_of(request)), pk=pk)
    services.delete_preset(preset, user_of(request))
    messages.success(request, f"Deleted the preset {preset}.")
    return redirect("new-run")


@takes("a", "b")
@require_GET
def diff(request: HttpRequest) -> HttpResponse:
    user, keys = user_of(request), [request.GET.get(side, "") for side in "ab"]
    chosen = [selectors.source_or_404(user, key) for key in keys if key]
    sources = selectors.sources_by_kind(user)
    sources["Runs"] |= {
        source.key: source.label for source in chosen if source.key.startswith("run-")
    }
    context: dict[str, Any] = {"sides": zip("ab", keys, strict=True), "sources": sources}
    specs = [(source.label, selectors.with_built(source)) for source in chosen]
    if swept := [source.label for source in chosen if sweeping.is_sweep(source.spec)]:
        messages.error(request, f"{swept[0]} is a sweep. Choose one of its runs.")
    elif unread := [label for label, spec in specs if spec.is_unread]:
        messages.error(request, f"The source of {unread[0]} has not been read yet.")
    elif unknown := [label for label, spec in specs if "algorithm" not in spec.data]:
        messages.error(request, f"{unknown[0]} was imported without its settings.")
    elif len(chosen) == 2:
        context |= {"chosen": chosen, "differences": differences(*(spec for _, spec in specs))}
        code = (snapshot_in(source.spec, packages_of(user)) for source in chosen)
        context["changes"] = comparison.changes(*code)
    return render(request, "experiments/diff.html", context)
