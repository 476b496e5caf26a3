"""The latest episodes and their dots, on a run's own page."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.episodes import selectors
from rlweb.episodes.totals import Scope
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.parameters import takes
from rlweb.web.queries import whole_number
from rlweb.web.rest import finite

PAGE = 12


@takes("before")
@require_GET
def table(request: HttpRequest, pk: int) -> HttpResponse:
    """Renders a page of episodes, newest first.

    Only the first page follows the run, so that the others hold still.
    """
    run = run_or_404(request, pk)
    before = whole_number(request, "before")
    episodes = selectors.episodes_of(run).order_by("-number").prefetch_related("agents")
    page = list((episodes.filter(number__lt=before) if before else episodes)[:PAGE])
    modules = run.modules
    context = {
        "run": run,
        "episodes": page,
        "before": before,
        "newer": before + PAGE if before and before + PAGE <= run.episode_count else "",
        "older": page[-1].number if page and page[-1].number > 1 else None,
        "modules": modules,
        "pairings": selectors.returns_in(Scope(run).tally()).pairings if modules else [],
    }
    return render(request, "episodes/table.html", context)


@require_GET
def dots(request: HttpRequest, pk: int) -> JsonResponse:
    run = run_or_404(request, pk)
    sample = selectors.sample_of(run)
    episodes = [
        {
            "number": number,
            "x": x,
            "return": finite(total_return),
            "length": length,
            "evaluation": evaluation,
        }
        for number, x, total_return, length, evaluation in sample.rows
    ]
    return JsonResponse({"episodes": episodes, "stride": sample.stride})
