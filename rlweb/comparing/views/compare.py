from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.accounts.authentication import user_of
from rlweb.comparing import choosing, groups
from rlweb.comparing.comparison import Comparison
from rlweb.comparing.selectors import views_of
from rlweb.comparing.settings import differing
from rlweb.metrics.models import Metric
from rlweb.runs.selectors.scores import RETURN
from rlweb.sweeps.models import Trial
from rlweb.web.errors import InvalidInput, page_status
from rlweb.web.parameters import takes

MAX_COLUMNS = 40
_MAX_SUGGESTED = 3000


@takes(groups.GroupQuery, "scale")
@require_GET
def compare(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {
        "views": views_of(user_of(request)),
        "ids": request.GET.getlist("run"),
        "errors": {},
        "groupings": [],
    }
    typed = request.GET.copy()
    typed.setlist("metric", [metric for metric in typed.getlist("metric") if metric])
    try:
        context |= _comparison(request, groups.GroupQuery.given(typed))
    except InvalidInput as error:
        context["errors"] = error.errors
    status = page_status(request, context["errors"])
    context["metrics"] = typed.getlist("metric") or context.get("query", {}).get("metric", [RETURN])
    return render(request, "comparing/compare.html", context, status=status)


def _comparison(request: HttpRequest, query: dict[str, Any]) -> dict[str, Any]:
    choosing.refuse_filters_beside_ids(request.GET, query)
    runs = choosing.remaining(user_of(request), query)
    comparison = Comparison(runs, query)
    values, places = comparison.values, comparison.places
    paths = differing(values)
    in_sweep = [groups.CONFIGURATION] if Trial.objects.filter(run__in=runs).exists() else []
    names = Metric.objects.filter(run__in=runs).values_list("name", flat=True).distinct()
    return {
        **comparison.context(),
        **comparison.verdict_context(),
        "archived": choosing.archived_left_out(user_of(request), query),
        "paths": paths[:MAX_COLUMNS],
        "paths_left_out": len(paths[MAX_COLUMNS:]),
        "groupings": [*in_sweep, *paths, "tag"],
        "rows": [
            (run, places[run.pk] % 8, [values[run.pk].get(path) for path in paths[:MAX_COLUMNS]])
            for run in runs
        ],
        "names": sorted(names[:_MAX_SUGGESTED]),
    }
