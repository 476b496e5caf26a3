from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import Project
from rlweb.comparing import groups, statistics
from rlweb.comparing.choosing import chosen
from rlweb.comparing.saved import views_of
from rlweb.comparing.settings import differing, settings_by_run
from rlweb.metrics.models import Metric
from rlweb.runs.scores import RETURN
from rlweb.web.errors import page_status
from trainer.spec.problems import SpecError
from trainer.spec.table import SEED

MAX_COLUMNS = 40
_MAX_SUGGESTED = 3000


@require_GET
def compare(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {
        "views": views_of(user_of(request)),
        "ids": request.GET.getlist("run"),
        "errors": {},
    }
    typed = request.GET.copy()
    typed.setlist("metric", [each for each in typed.getlist("metric") if each])
    try:
        context |= _comparison(request, groups.GroupQuery.given(typed))
    except SpecError as error:
        context["errors"] = error.errors
    status = page_status(request, context["errors"])
    context["metrics"] = typed.getlist("metric") or context.get("query", {}).get("metric", [RETURN])
    return render(request, "comparing/compare.html", context, status=status)


def _comparison(request: HttpRequest, query: dict[str, Any]) -> dict[str, Any]:
    runs = chosen(user_of(request), query)
    query = groups.with_default_metric(query, runs)
    values = settings_by_run(runs)
    paths = differing(values)
    grouped = groups.groups_of(runs, query["group"]) if query["group"] else {}
    places = {run.pk: place for place, each in enumerate(grouped.values()) for run in each}
    places = places or {run.pk: place for place, run in enumerate(runs)}
    names = Metric.objects.filter(run__in=runs).values_list("name", flat=True).distinct()
    verdict = groups.verdict_of(grouped, query)
    pair = groups.pair_in(grouped, query)
    within = (differing({run.pk: values[run.pk] for run in each}) for each in grouped.values())
    mixed = sorted({path for each in within for path in each} - {SEED, "env"})
    return {
        "query": query,
        "home": Project.objects.filter(everyone="", runs__in=runs).first(),
        "paths": paths[:MAX_COLUMNS],
        "paths_left_out": len(paths[MAX_COLUMNS:]),
        "groupings": list(
            dict.fromkeys(
                [*paths, "tag", *[query["group"]] * (query["group"] not in ("", groups.ALL))]
            )
        ),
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
        "sides": list(zip(pair, verdict.seeds, verdict.iqms, strict=False)) if verdict else [],
        "holds_from": statistics.BOOTSTRAP_HOLDS_FROM,
        "is_live": any(run.is_live for run in runs),
        "data": {
            **{name: query[name] for name in ("metric", "x", "smooth", "centre")},
            "runs": [{"id": run.pk, "name": run.name} for run in runs],
            "groups": list(grouped),
        },
    }
