from dataclasses import asdict

from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_GET

from rlweb.accounts.authentication import user_of
from rlweb.metrics.panels import panels_of
from rlweb.metrics.selectors import names_of
from rlweb.runs.selectors import run_or_404


@require_GET
def charts(request: HttpRequest, pk: int) -> JsonResponse:
    run = run_or_404(user_of(request), pk)
    names = sorted(names_of(run).values())
    return JsonResponse(
        {
            "panels": [asdict(panel) for panel in panels_of(run, set(names))],
            "metrics": names,
            "modules": run.modules,
            "pool": run.pool,
        }
    )
