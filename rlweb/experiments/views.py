from http import HTTPStatus
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from rlweb.accounts.authentication import user_of
from rlweb.experiments.editor import Editor
from rlweb.experiments.presets import presets
from rlweb.runs import planning, services
from rlweb.runs.selectors import run_or_404
from rlweb.web.queries import whole_number
from trainer.envs import registry
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.mapping import rule_for
from trainer.spec.problems import SpecError


@require_GET
def choose(request: HttpRequest) -> HttpResponse:
    context = {"presets": presets().values(), "algorithms": ALGORITHMS.values()}
    return render(request, "experiments/choose.html", context)


@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest) -> HttpResponse:
    """A POST without `launch` draws the forms again, for another algorithm."""
    editor = Editor.from_post(request.POST) if request.method == "POST" else _first_draft(request)
    refused = False
    if "launch" in request.POST:
        try:
            return redirect(services.launch(user_of(request), editor.to_spec())[0])
        except SpecError:
            refused = True
    plan = planning.plan(editor.to_spec())
    editor.show(plan.checked.problems)
    context = {
        **_plan_context(plan),
        "editor": editor,
        "refused": refused,
        "algorithms": ALGORITHMS,
        "env_ids": sorted(registry.known_ids(), key=str.lower),
    }
    status = HTTPStatus.BAD_REQUEST if refused else HTTPStatus.OK
    return render(request, "experiments/editor.html", context, status=status)


def _first_draft(request: HttpRequest) -> Editor:
    if run_id := whole_number(request, "run"):
        return Editor.from_spec(run_or_404(user_of(request), run_id).spec)
    if slug := request.GET.get("preset"):
        if slug not in presets():
            raise Http404
        return Editor.from_spec(presets()[slug].data)
    return Editor({"algorithm": request.GET.get("algorithm", "")}, [])


@require_POST
def check(request: HttpRequest) -> HttpResponse:
    """The panel beside the forms, asked for as one types."""
    plan = planning.plan(Editor.from_post(request.POST).to_spec())
    return render(request, "experiments/plan.html", _plan_context(plan))


def _plan_context(plan: planning.Plan) -> dict[str, Any]:
    spec = plan.checked.spec
    agents = plan.checked.agents if spec and registry.is_multi_agent(spec.env) else ()
    return {
        "plan": plan,
        "problems": plan.checked.problems,
        "modules": spec.modules if spec else [],
        "seats": [(agent, rule_for(agent.name, spec.mapping if spec else ())) for agent in agents],
        "cluster": {name: plan.capacity.get(name, 0) for name in plan.needs},
    }
