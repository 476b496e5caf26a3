import math
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from rlweb.accounts.authentication import user_of
from rlweb.accounts.models import User
from rlweb.metrics.models import Metric
from rlweb.runs.indexing import text_of
from rlweb.runs.views.runs import show_deleted_message
from rlweb.sweeps import confirming, costs, importance, progress, selectors, services, tune_trials
from rlweb.sweeps.leaderboard import Leaderboard, Standing, leaderboards_of
from rlweb.sweeps.models import Sweep
from rlweb.web.errors import INPUT_ERRORS, conflicts_as_messages
from rlweb.web.parameters import takes
from rlweb.web.templatetags.figures import figure
from trainer.spec import sweeping, yaml_io
from trainer.spec.fields.value_types import Number
from trainer.spec.opponents import WIN_RATE


@takes("page")
@require_GET
def sweep_list(request: HttpRequest) -> HttpResponse:
    runs = Count("configurations__trials", Q(configurations__trials__run__is_deleted=False))
    sweeps = selectors.sweeps_of(user_of(request)).annotate(runs=runs)
    return render(
        request,
        "sweeps/list.html",
        {"page": Paginator(sweeps.select_related("project"), 50).get_page(request.GET.get("page"))},
    )


@takes("state")
@require_GET
def sweep_page(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    boards = leaderboards_of(sweep)
    standings = [standing for board in boards for standing in board.standings]
    runs = [run for standing in standings for run in standing.runs]
    scored = [standing for standing in standings if standing.rank]
    shown = leaderboard_context(sweep, boards)
    axes = shown["axes"]
    has_history = sweep.tune and sweep.tune_settings.changes_trials
    context = {
        **shown,
        "state_changed": request.GET.get("state", sweep.state) != sweep.state,
        "history": tune_trials.history_of(sweep) if has_history else None,
        "lacks_opponent": {board.metric for board in boards} == {WIN_RATE} and not scored,
        "yaml": yaml_io.write(sweep.spec),
        "comparison": _comparison_of(sweep, boards),
        "importances": importance.importances_of(sweep, boards),
        "costs": list(filter(None, map(_cost_chart, boards))),
        "cost_units": costs.UNITS,
        "confirmations": confirming.confirmations_of(sweep, boards),
        "can_confirm": not (sweep.is_live or sweep.tune) and confirming.finalists_in(boards),
        "fresh_seeds": confirming.SEEDS,
        "states": Counter(run.state for run in runs),
        "runs": len(runs),
        "archived": sum(run.is_archived for run in runs),
        "unlaunched": progress.runs_to_come(sweep),
        "coordinates": {
            "ids": [standing.configuration.number for standing in scored],
            "labels": [f"{standing.rank}. {standing.configuration}" for standing in scored],
            "axes": [*(_of_axis(axis, scored) for axis in axes), _result_axis(boards, scored)],
        },
    }
    return render(request, "sweeps/sweep.html", context)


def leaderboard_context(sweep: Sweep, boards: list[Leaderboard]) -> dict[str, Any]:
    """Returns what `sweeps/leaderboard.html` needs, on the sweep's page and in a report."""
    configurations = [standing.configuration for board in boards for standing in board.standings]
    axes = tune_trials.axes_of(configurations) if sweep.tune else sweep.plan.axes
    listed = [(board, board.lead(), _rows_of(board, axes)) for board in boards]
    return {"sweep": sweep, "axes": axes, "boards": listed}


def _rows_of(board: Leaderboard, axes: list[sweeping.Axis]) -> list[tuple[Standing, list[str]]]:
    return [
        (standing, [text_of(standing.configuration.values.get(axis.name)) for axis in axes])
        for standing in board.standings
    ]


def _comparison_of(sweep: Sweep, boards: list[Leaderboard]) -> str:
    """Returns the query of a comparison of all its runs, with a verdict on the best two."""
    query = {"q": f"sweep={sweep.pk}", "with_archived": "true", "group": "configuration"}
    for board in boards[:1]:
        # A function may report to Tune a metric that its Algorithm never logs.
        logged = Metric.objects.filter(run__in=selectors.runs_in(sweep), name=board.metric)
        if not board.is_by_last_result or logged.exists():
            query |= {"metric": board.metric, "x": board.axis}
            query |= {"better": "lower"} if board.lower_is_better else {}
        best = (standing.runs[0] for standing in board.standings if standing.runs)
        query |= {side: f"run {run.pk}" for side, run in zip("ab", best, strict=False)}
    return urlencode(query)


def _cost_chart(board: Leaderboard) -> dict[str, Any] | None:
    found = costs.costs_of(board)
    if len(found) < 2:
        return None
    fronts = {
        unit: costs.front_of(found, unit, lower_is_better=board.lower_is_better)
        for unit in costs.UNITS
    }
    return {
        "env": board.env,
        "metric": board.metric,
        "labels": [str(cost.configuration) for cost in found],
        "scores": [cost.last_score for cost in found],
        "amounts": {unit: [cost.amounts[unit] for cost in found] for unit in costs.UNITS},
        "fronts": {unit: list(map(found.index, front)) for unit, front in fronts.items()},
    }


def _result_axis(boards: list[Leaderboard], scored: list[Standing]) -> dict[str, Any]:
    """Returns the axis of what ranks the lines. Where no one number does, it is the rank."""
    if not any(board.is_by_pairs or board.is_by_steps for board in boards):
        metrics = " or ".join(sorted({board.metric for board in boards}))
        return _scaled(metrics, [standing.mean for standing in scored])
    if all(standing.steps and standing.pairs_won is None for standing in scored):
        return _scaled("env steps to the goal", [standing.mean_steps for standing in scored])
    ranks = [standing.rank or 0 for standing in scored]
    last = max(ranks)
    places = [(last - rank) / (last - 1 or 1) for rank in ranks]
    return {"name": "rank", "places": places, "ticks": [(1, "1"), (0, str(last))]}


def _of_axis(axis: sweeping.Axis, scored: list[Standing]) -> dict[str, Any]:
    name = axis.name.rpartition(".")[2]
    values = [standing.configuration.values.get(axis.name) for standing in scored]
    if axis.is_range:
        return _scaled(name, values, axis.extremes, log=axis.kind == "loguniform")
    places = [(index + 0.5) / len(axis.values) for index in range(len(axis.values))]
    ticks = [(place, text_of(value)[:24]) for place, value in zip(places, axis.values, strict=True)]
    return {
        "name": name,
        "places": [places[axis.values.index(value)] for value in values],
        "ticks": ticks,
    }


def _scaled(
    name: str, values: list[Any], ends: list[Any] | None = None, *, log: bool = False
) -> dict[str, Any]:
    """Returns a numeric axis of the parallel coordinates, with the values placed from 0 to 1."""
    low, high = ends or (min(values, default=0), max(values, default=0))
    scale = math.log if log else float
    span = scale(high) - scale(low)
    places = [(scale(value) - scale(low)) / span if span else 0.5 for value in values]
    middle = math.sqrt(low * high) if log else (low + high) / 2
    ticks = [(0.5, figure(middle))]
    if span:
        ticks += [(0, figure(low)), (1, figure(high))]
    return {"name": f"{name} (log)" if log else name, "places": places, "ticks": ticks}


@require_POST
def stop(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    services.stop(sweep, user_of(request))
    return redirect(sweep)


@require_POST
def add_seeds(request: HttpRequest, pk: int) -> HttpResponse:
    return _with_more_seeds(request, pk, services.add_seeds)


@require_POST
def confirm(request: HttpRequest, pk: int) -> HttpResponse:
    return _with_more_seeds(request, pk, services.confirm)


def _with_more_seeds(
    request: HttpRequest, pk: int, launch: Callable[[Sweep, User, int], None]
) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    try:
        with conflicts_as_messages(request):
            seeds = int(Number(1, 100, whole=True).clean(request.POST.get("seeds", "")))
            launch(sweep, user_of(request), seeds)
    except (ValueError, *INPUT_ERRORS) as error:
        messages.error(request, str(error))
    return redirect(sweep)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = selectors.sweep_or_404(request, pk)
    with conflicts_as_messages(request):
        services.delete(sweep, user_of(request))
        show_deleted_message(request, sweep.name)
        return redirect("sweeps")
    return redirect(sweep)
