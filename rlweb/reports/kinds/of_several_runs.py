"""The blocks that set runs side by side: a comparison, a verdict and a sweep's leaderboard."""

import re
from typing import Any
from urllib.parse import urlencode

from rest_framework import serializers

from rlweb.comparing import choosing, groups
from rlweb.comparing.comparison import Comparison
from rlweb.metrics.api import thinned_series
from rlweb.reports.document import BlockError, Options
from rlweb.reports.figures import Figure, Reading, gone
from rlweb.reports.kinds.of_one_run import id_field
from rlweb.sweeps.confirming import confirmations_of
from rlweb.sweeps.leaderboard import leaderboards_of
from rlweb.sweeps.selectors import sweeps_of
from rlweb.sweeps.views import leaderboard_context

_MAX_TOTAL_POINTS = 60_000
_FILTERS = ("q", "state", "project", "archived", "with_archived")


class ComparisonOptions(groups.GroupQuery):
    a = b = at = None  # type: ignore[assignment]
    scale = serializers.ChoiceField(["linear", "log"], default="linear")
    only = serializers.CharField(default="", trim_whitespace=False)


class VerdictOptions(groups.GroupQuery):
    centre = smooth = x_min = x_max = None  # type: ignore[assignment]


def _comparison_of(reading: Reading, query: dict[str, Any]) -> Comparison:
    """A search keeps to the report's project, so that all of its readers find the same runs."""
    if query.get("run"):
        if unused := [name for name in _FILTERS if query.get(name)]:
            raise BlockError(f"{unused[0]}: It has no effect here: `run` already names the runs.")
    else:
        query = {"project": reading.project.name} | query
    if not (runs := choosing.remaining(reading.user, query)):
        if ids := query.get("run"):
            raise gone(f"Run {ids[0]}" if len(ids) == 1 else "Each of its runs")
        raise BlockError(f"No run in the project {query['project']} matches.")
    return Comparison(runs, {"smooth": 0, "centre": "mean"} | query)


def _figure(template: str, compared: Comparison, context: dict[str, Any], data: Any) -> Figure:
    query = compared.query
    fields = groups.GroupQuery().fields
    on_page = {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in query.items()
        if name in fields and value not in (None, "", fields[name].default)
    }
    context = context | {"runs": compared.runs, "page_query": urlencode(on_page, doseq=True)}
    projects = sorted({run.project_id for run in compared.runs})
    return Figure.of(template, context, data, projects=projects, is_live=context["is_live"])


def comparison(reading: Reading, query: dict[str, Any]) -> Figure:
    compared = _comparison_of(reading, query)
    query, context = compared.query, compared.context()
    if query["only"] and query["only"] not in query["metric"]:
        raise BlockError("only: It is none of the block's metrics.")
    metrics = [query["only"]] if query["only"] else query["metric"]
    view = context["data"] | {name: query[name] for name in ("scale", "x_min", "x_max")}
    data: dict[str, Any] = {"view": view, "metrics": metrics}
    if compared.grouped:
        bands = groups.bands_of(compared.grouped, query)
        data["bands"] = [band for band in bands if band["metric"] in metrics]
    else:
        asked = {name: value for name, value in query.items() if value is not None}
        points = max(200, min(1000, _MAX_TOTAL_POINTS // len(compared.runs)))
        asked |= {"metric": metrics, "points": points, "superseded": False}
        data["series"] = thinned_series(compared.runs, asked)
    return _figure("comparison", compared, context, data)


def verdict(reading: Reading, query: dict[str, Any]) -> Figure:
    compared = _comparison_of(reading, query | {"group": query["group"] or groups.ALL})
    if len(query["metric"]) > 1:
        raise BlockError("metric: A verdict is on one metric.")
    if len(compared.grouped) < 2:
        lost = choosing.missing_from(compared.runs, query)
        cause = gone(f"Run {lost[0]}") if lost else compared.not_grouped
        raise BlockError(f"A verdict needs two groups. {cause}".strip())
    for side in "ab":  # The page would fall back on another group, under the author's words.
        if query[side] and not groups.named(compared.grouped, query[side]):
            known = "; ".join(list(compared.grouped)[:20])
            raise BlockError(f"There is no group {query[side]}. The groups are {known}.")
    return _figure("verdict", compared, compared.context() | compared.verdict_context(), None)


def _pinned(reading: Reading, query: dict[str, Any]) -> tuple[Comparison, dict[str, list[str]]]:
    """Names the runs that a search has found, unless they are a sweep's, to which more may come."""
    compared = Comparison(choosing.remaining(reading.user, query), query)
    if not compared.runs:
        raise BlockError("No run matches.")
    options = {"metric": compared.query["metric"]}
    is_own = all(run.project_id == reading.project.pk for run in compared.runs)
    if is_own and not query.get("run") and re.fullmatch(r"sweep *= *\d+", query.get("q", "")):
        return compared, options | {"project": []}
    ids = ", ".join(str(run.pk) for run in compared.runs)
    return compared, options | {"run": [ids]} | {name: [] for name in _FILTERS}


def pinned_comparison(reading: Reading, query: dict[str, Any]) -> Options:
    """Keeps the first metric beside `only` just where it matters: it alone extends failed runs."""
    compared, options = _pinned(reading, query)
    first, only = options["metric"][0], query["only"]
    if only and compared.grouped and only != first:
        return options | {"metric": [first, only]}
    return options | {"metric": [only], "only": []} if only else options


def pinned_verdict(reading: Reading, query: dict[str, Any]) -> Options:
    compared, options = _pinned(reading, query)
    pair = groups.pair_in(compared.grouped, query)
    sides = {side: [name] for side, name in zip("ab", pair, strict=False)}
    return options | sides | {"metric": options["metric"][:1]}


class LeaderboardOptions(serializers.Serializer[Any]):
    sweep = id_field()


def leaderboard(reading: Reading, query: dict[str, Any]) -> Figure:
    if not (sweep := sweeps_of(reading.user).filter(pk=query["sweep"]).first()):
        raise gone(f"Sweep {query['sweep']}")
    boards = leaderboards_of(sweep)
    context = leaderboard_context(sweep, boards) | {
        "confirmations": confirmations_of(sweep, boards)
    }
    return Figure.of("leaderboard", context, projects=[sweep.project_id], is_live=sweep.is_live)
