from dataclasses import asdict

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.metrics.panels import panels_of, pipeline_panels
from rlweb.metrics.pipeline import LATEST, pipeline_of
from rlweb.metrics.selectors import names_of
from rlweb.runs.selectors.changes import marks_of
from rlweb.runs.selectors.runs import run_or_404


@require_GET
def charts(request: HttpRequest, pk: int) -> JsonResponse:
    run = run_or_404(request, pk)
    names = sorted(names_of(run).values())
    return JsonResponse(
        {
            "panels": [asdict(panel) for panel in panels_of(run, set(names))],
            "pipeline": [asdict(panel) for panel in pipeline_panels(set(names))],
            "metrics": names,
            "modules": run.modules,
            "pool": run.pool,
            "changes": marks_of(run),
        }
    )


@require_GET
def pipeline(request: HttpRequest, pk: int) -> HttpResponse:
    found = pipeline_of(run_or_404(request, pk))
    return render(request, "metrics/pipeline.html", {"pipeline": found, "latest": LATEST})
