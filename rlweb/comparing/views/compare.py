from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.accounts.authentication import user_of
from rlweb.comparing import choosing, groups
from rlweb.comparing.marks import marks_of_all
from rlweb.comparing.selectors import views_of
from rlweb.comparing.settings import differing, settings_by_run
from rlweb.metrics import statistics
from rlweb.metrics.models import Metric
from rlweb.metrics.outcomes import AXIS_NAMES
from rlweb.runs.selectors.scores import RETURN
from rlweb.sweeps.models import Trial
from rlweb.web.errors import InvalidInput, page_status
from rlweb.web.parameters import takes
from trainer.spec.fields.field_overrides import SEED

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
    query = groups.with_default_metric(query, runs)
    values = settings_by_run(runs)
    paths = differing(values)
    grouped = {}
    not_grouped = ""
    try:
        grouped = groups.groups_of(runs, query["group"]) if query["group"] and runs else {}
    except InvalidInput as error:  # The only runs that had the setting may have been deleted.
        not_grouped = " ".join(error.errors["group"])
    in_sweep = [groups.CONFIGURATION] if Trial.objects.filter(run__in=runs).exists() else []
    places = {run.pk: place for place, members in enumerate(grouped.values()) for run in members}
    places = places or {run.pk: place for place, run in enumerate(runs)}
    names = Metric.objects.filter(run__in=runs).values_list("name", flat=True).distinct()
    verdict = groups.verdict_of(grouped, query)
    pair = groups.pair_in(grouped, query)
    within = (
        differing({run.pk: values[run.pk] for run in members}) for members in grouped.values()
    )
    mixed = sorted({path for paths_in_group in within for path in paths_in_group} - {SEED, "env"})
    return {
        "query": query,
        "missing": choosing.missing_from(runs, query),
        "archived": choosing.archived_left_out(user_of(request), query),
        "not_grouped": not_grouped,
        "paths": paths[:MAX_COLUMNS],
        "paths_left_out": len(paths[MAX_COLUMNS:]),
        "groupings": [*in_sweep, *paths, "tag"],
        "rows": [
            (run, places[run.pk] % 8, [values[run.pk].get(path) for path in paths[:MAX_COLUMNS]])
            for run in runs
        ],
        "names": sorted(names[:_MAX_SUGGESTED]),
        "groups": list(grouped),
        "cautions": groups.cautions_on(grouped),
        "mixed": mixed[:5],
        "pair": pair,
        "verdict": verdict and asdict(verdict),
        "sides": list(zip(pair, verdict.seeds, verdict.iqms, verdict.missed_goal, strict=False))
        if verdict
        else [],
        "axis_name": AXIS_NAMES[query["x"]],
        "holds_from": statistics.BOOTSTRAP_HOLDS_FROM,
        "is_live": any(run.is_live for run in runs),
        "data": {
            **{name: query[name] for name in ("metric", "x", "smooth", "centre")},
            "runs": [{"id": run.pk, "name": run.name} for run in runs],
            "groups": list(grouped),
            "changes": marks_of_all(runs, query["x"], places),
        },
    }
