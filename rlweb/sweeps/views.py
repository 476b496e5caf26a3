import math
from collections import Counter
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from rlweb.accounts.authentication import user_of
from rlweb.runs.indexing import text_of
from rlweb.sweeps import selectors, services
from rlweb.sweeps.models import Sweep
from rlweb.sweeps.selectors import Standing
from rlweb.web.errors import telling_of_conflicts
from rlweb.web.templatetags.figures import figure
from trainer.spec import reading, sweeping
from trainer.spec.kinds import Number
from trainer.spec.opponents import WIN_RATE
from trainer.spec.problems import SpecError


@require_GET
def sweep_list(request: HttpRequest) -> HttpResponse:
    sweeps = selectors.sweeps_of(user_of(request)).annotate(runs=Count("configurations__trials"))
    return render(
        request,
        "sweeps/list.html",
        {"page": Paginator(sweeps.select_related("project"), 50).get_page(request.GET.get("page"))},
    )


@require_GET
def sweep_page(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    standings, axes = selectors.standings_of(sweep), sweep.plan.axes
    scored = [each for each in standings if each.mean is not None]
    metrics = selectors.metrics_of(sweep)
    metric = " or ".join(sorted({metrics[each.env] for each in standings if each.runs}))
    metric = metric or metrics[""]  # No run has been queued yet.
    undrawn = (sweep.plan.configurations - len(standings)) * (not sweep.is_stopped)
    context = {
        "sweep": sweep,
        "metric": metric,
        "lacks_opponent": metric == WIN_RATE and not scored,
        "yaml": reading.write(sweep.spec),
        "rows": [
            (each, [text_of(each.configuration.values[a.name]) for a in axes]) for each in standings
        ],
        "comparison": _comparison_of(sweep, scored),
        "states": Counter(run.state for each in standings for run in each.runs),
        "unlaunched": undrawn * sweep.plan.seeds
        + sum(s.configuration.seeds - s.configuration.launched for s in standings),
        "coordinates": {
            "ids": [each.configuration.number for each in scored],
            "labels": [f"{each.rank}. {each.configuration}" for each in scored],
            "axes": [
                *(_of_axis(axis, scored) for axis in axes),
                _scaled(metric, [each.mean for each in scored]),
            ],
        },
    }
    return render(request, "sweeps/sweep.html", context)


def _comparison_of(sweep: Sweep, scored: list[Standing]) -> str:
    """Its query, with a verdict on the best two."""
    axes, options = sweep.plan.axes, sweep.plan.options
    group = axes[0].name if len(axes) == 1 and axes[0].name != sweeping.ENV else "*"
    query = {"q": f"sweep={sweep.pk}", "group": group, "metric": options.metric or ""}
    query |= {side: f"run {each.runs[0].pk}" for side, each in zip("ab", scored, strict=False)}
    return urlencode(query | ({"better": "lower"} if options.better == "lower" else {}))


def _of_axis(axis: sweeping.Axis, scored: list[Standing]) -> dict[str, Any]:
    name, values = (
        axis.name.rpartition(".")[2],
        [each.configuration.values[axis.name] for each in scored],
    )
    if axis.is_range:
        return _scaled(name, values, axis.extremes, log=axis.kind == "loguniform")
    places = [(index + 0.5) / len(axis.values) for index in range(len(axis.values))]
    ticks = [(place, text_of(each)[:24]) for place, each in zip(places, axis.values, strict=True)]
    return {
        "name": name,
        "places": [places[axis.values.index(each)] for each in values],
        "ticks": ticks,
    }


def _scaled(
    name: str, values: list[Any], ends: list[Any] | None = None, *, log: bool = False
) -> dict[str, Any]:
    """Places are from 0 to 1."""
    low, high = ends or (min(values, default=0), max(values, default=0))
    scale = math.log if log else float
    span = scale(high) - scale(low)
    places = [(scale(each) - scale(low)) / span if span else 0.5 for each in values]
    middle = math.sqrt(low * high) if log else (low + high) / 2
    ticks = [(0.5, figure(middle))] + [(0, figure(low)), (1, figure(high))] * bool(span)
    return {"name": name + " (log)" * log, "places": places, "ticks": ticks}


@require_POST
def stop(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    services.stop(sweep, user_of(request))
    return redirect(sweep)


@require_POST
def add_seeds(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    try:
        with telling_of_conflicts(request):
            services.add_seeds(
                sweep,
                user_of(request),
                int(Number(1, 100, whole=True).clean(request.POST.get("seeds", ""))),
            )
    except (SpecError, ValueError) as error:
        messages.error(request, str(error))
    return redirect(sweep)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    with telling_of_conflicts(request):
        services.delete(sweep, user_of(request))
        messages.success(request, f"Deleted {sweep.name}.")
        return redirect("sweeps")
    return redirect(sweep)
