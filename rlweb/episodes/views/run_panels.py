"""The episodes that are drawn as dots on a run's charts."""

from typing import Any

from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_GET

from rlweb.episodes import selectors
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import run_or_404
from rlweb.web.rest import finite


@require_GET
def dots(request: HttpRequest, pk: int) -> JsonResponse:
    return JsonResponse(dots_of(run_or_404(request, pk)))


def dots_of(run: Run) -> dict[str, Any]:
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
    return {"episodes": episodes, "stride": sample.stride}
