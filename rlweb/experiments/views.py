from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from rlweb.accounts.access import found, project_in, project_to_plan_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import changeable_by
from rlweb.checks import services as checks
from rlweb.checks.selectors import checks_of
from rlweb.checks.views import context_of
from rlweb.experiments import downloads, panel, selectors, services
from rlweb.experiments.presets import presets
from rlweb.experiments.workbench import TABS, Workbench, posted_id
from rlweb.packages import comparison
from rlweb.packages.selectors import packages_of, snapshot_in, usable_in
from rlweb.runs import services as runs
from rlweb.runs.continuing import fork_spec
from rlweb.runs.selectors import checkpoint_or_404
from rlweb.sweeps import services as sweeps
from rlweb.sweeps.models import Sweep
from rlweb.sweeps.selectors import sweep_or_404
from rlweb.web.errors import Conflict
from trainer.spec import reading, sweeping
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.differences import differences
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from
from trainer.spec.problems import SpecError

_REFUSALS = {
    "launch": "Not launched.",
    "save": "Not saved.",
    "download": "No file was written.",
    "convert": "Not converted.",
}


@require_GET
def choose(request: HttpRequest) -> HttpResponse:
    context = {
        "presets": presets().values(),
        "saved": selectors.saved_presets_of(user_of(request)).select_related("owner"),
        "algorithms": ALGORITHMS.values(),
    }
    return render(request, "experiments/choose.html", context)


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest) -> HttpResponse:
    bench = Workbench.from_request(request) if request.method == "POST" else _opened(request)
    refusal: dict[str, Any] = {}
    try:
        if request.method == "POST" and (response := _act(request, bench)):
            return response
    except SpecError as error:
        said = (text for action, text in _REFUSALS.items() if action in request.POST)
        refusal = {"outcome": next(said, "Mend this first."), "errors": error.errors}
    except PermissionDenied as error:
        refusal = {"outcome": "Not allowed.", "errors": {"project": [str(error)]}}
    except Conflict as error:
        refusal = {"outcome": _REFUSALS["launch"], "errors": {"fork": [str(error)]}}
    context = {"bench": bench, "tabs": TABS, "refusal": refusal, "algorithms": ALGORITHMS}
    if bench.tab != "old":
        plan = bench.plan(refresh_for=user_of(request))
        context |= context_of(
            checks_of(user_of(request)).filter(pk=posted_id(request.POST.get("check", ""))).first()
        )
        context |= panel.of_plan(plan)
        if bench.editor:
            if "name" in refusal.get("errors", ()):
                plan.checked.problems.error("name", refusal["errors"]["name"][0])
            bench.editor.packages = list(usable_in(bench.project).values_list("name", flat=True))
            bench.editor.show(plan.checked.problems)
            context |= panel.of_forms(bench.project, bench.editor.drawn_for, plan)
    status = HTTPStatus.BAD_REQUEST if refusal else HTTPStatus.OK
    return render(request, "experiments/editor.html", context, status=status)


def _opened(request: HttpRequest) -> Workbench:
    query = request.GET
    kind = next((each for each in ("run", "saved", "preset") if query.get(each)), None)
    user = user_of(request)
    source: selectors.Source | Sweep | None = None
    start = checkpoint_or_404(request, posted_id(query["fork"])) if query.get("fork") else None
    if start:
        data = fork_spec(start)
    elif kind:
        data = (source := selectors.source_or_404(user, f"{kind}-{query[kind]}")).spec
    elif query.get("sweep"):
        data = (source := sweep_or_404(request, posted_id(query["sweep"]))).spec
    elif query.get("package"):
        data = (
            source := selectors.start_in_package(user, query["package"], query.get("file"))
        ).spec
    else:
        row = ALGORITHMS.get(query.get("algorithm", ""), ALGORITHMS["PPO"])
        data = spec_from({"algorithm": row.name, **row.start})
    home = source.project if source and source.project in changeable_by(user) else None
    project = project_to_plan_in(user, start.run.project if start else home or project_in(request))
    bench = Workbench(
        project, preset=query.get("saved", ""), fork=query.get("fork", ""), start=start
    )
    try:
        bench.open(query.get("tab", "forms"), data)
    except SpecError:  # A package's file may have a shape that has no place in the forms.
        bench.open("yaml", data)
    return bench


def _act(request: HttpRequest, bench: Workbench) -> HttpResponse | None:
    """Does what the pressed button says. With none, the forms are drawn for another algorithm."""
    post, user, project = request.POST, user_of(request), bench.project
    if "launch" in post:
        data, anyway = bench.draft(), post["launch"] == "anyway"
        if sweeping.is_sweep(data) and not bench.fork:
            return redirect(sweeps.launch(user, data, project=project, anyway=anyway)[0])
        run, _ = runs.launch(user, data, project=project, anyway=anyway, fork_of=bench.fork_of())
        return redirect(run)
    if post.get("download") in downloads.FORMATS and isinstance(data := bench.draft(), dict):
        return downloads.response(data, str(post["download"]), project)
    if "save" in post:
        preset = services.save_preset(
            user, bench.draft(), project, replacing=posted_id(bench.preset)
        )
        bench.preset = str(preset.pk)
        messages.success(request, f"Saved the preset {preset}. It is under New run.")
    elif "convert" in post:
        upload = request.FILES.get("old-file")
        bench.convert(upload.read(reading.MAX_BYTES + 1) if upload else None, str(post["convert"]))
    elif "fix" in post:
        bench.apply(str(post["fix"]))
    else:
        bench.open(post.get("open", bench.tab))
    return None


@require_POST
def replan(request: HttpRequest) -> HttpResponse:
    """The panel beside the draft, asked for as one types."""
    plan = Workbench.from_request(request).plan()
    return render(request, "experiments/plan.html", panel.of_plan(plan))


@require_POST
def start_check(request: HttpRequest) -> HttpResponse:
    try:
        bench = Workbench.from_request(request)
        context = context_of(checks.start(user_of(request), bench.draft(), bench.project))
    except SpecError as error:
        context = {"refused": error.errors}
    return render(request, "checks/panel.html", context)


@require_POST
def delete_preset(request: HttpRequest, pk: int) -> HttpResponse:
    preset = found(request, selectors.saved_presets_of(user_of(request)), pk=pk)
    services.delete_preset(preset, user_of(request))
    messages.success(request, f"Deleted the preset {preset}.")
    return redirect("new-run")


@require_GET
def diff(request: HttpRequest) -> HttpResponse:
    user, keys = user_of(request), [request.GET.get(side, "") for side in "ab"]
    chosen = [selectors.source_or_404(user, key) for key in keys if key]
    sources = selectors.sources_by_kind(user)
    sources["Runs"] |= {each.key: each.label for each in chosen if each.key.startswith("run-")}
    context: dict[str, Any] = {"sides": zip("ab", keys, strict=True), "sources": sources}
    if unknown := [each.label for each in chosen if "algorithm" not in each.spec]:
        messages.error(request, f"{unknown[0]} was imported without its settings.")
    elif swept := [each.label for each in chosen if sweeping.is_sweep(each.spec)]:
        messages.error(request, f"{swept[0]} is a sweep. Choose one of its runs.")
    elif len(chosen) == 2:
        context |= {"chosen": chosen, "differences": differences(*(Spec(c.spec) for c in chosen))}
        code = (snapshot_in(each.spec, packages_of(user)) for each in chosen)
        context["changes"] = comparison.changes(*code)
    return render(request, "experiments/diff.html", context)
