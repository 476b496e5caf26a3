"""The blocks that show one run: a chart, its matchups and ratings, and a replay."""

from dataclasses import asdict, replace
from typing import Any

from django.urls import reverse
from rest_framework import serializers

from rlweb.episodes.filters import ScopeQuery, scope_of
from rlweb.episodes.selectors import ratings_in
from rlweb.episodes.views.explorer import matchups_context
from rlweb.episodes.views.run_panels import dots_of
from rlweb.metrics.api import CurveQuery, thinned_series
from rlweb.metrics.models import AXES
from rlweb.metrics.panels import Line, Panel, panels_of, pipeline_panels
from rlweb.metrics.selectors import names_of
from rlweb.policies.models import Replay
from rlweb.policies.selectors import uses_of
from rlweb.reports.document import BlockError
from rlweb.reports.figures import Figure, File, Reading, gone
from rlweb.runs.models import Run
from rlweb.runs.selectors.changes import marks_of
from trainer.spec.problems import suggest

_POINTS = 1000


def id_field() -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=2**63 - 1)


class ChartOptions(serializers.Serializer[Any]):
    run = id_field()
    panel = serializers.CharField(default="", trim_whitespace=False)
    metric = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False), max_length=32, default=list
    )
    title = serializers.CharField(default="", max_length=1000)
    x = CurveQuery().fields["x"]
    smooth = CurveQuery().fields["smooth"]
    scale = serializers.ChoiceField(["linear", "log"], default="linear")

    validate_smooth = CurveQuery.validate_smooth


def chart(reading: Reading, query: dict[str, Any]) -> Figure:
    run = reading.run(query["run"])
    names = {*names_of(run).values(), *(AXES.names or ())}
    lacking = [name for name in query["metric"] if name not in names]
    panel = _panel_of(run, names, query)
    if not panel.lines:
        raise BlockError(f"Run {run.pk} has no metric {lacking[0]}.{suggest(lacking[0], names)}")
    metrics = list(dict.fromkeys([*(line.metric for line in panel.lines), "env_steps"]))
    asked = query | {"metric": metrics, "points": _POINTS, "superseded": True}
    data = {
        "panel": asdict(panel) | {name: query[name] for name in ("x", "smooth", "scale")},
        "series": thinned_series([run], asked),
        "dots": dots_of(run) if panel.dots else None,
        "catalog": {"modules": run.modules, "pool": run.pool, "changes": marks_of(run)},
    }
    return _figure("chart", run, {"lacking": lacking}, data)


def _panel_of(run: Run, names: set[str], query: dict[str, Any]) -> Panel:
    """Returns the panel of the run's page that has this title, or a new one, with the metrics."""
    title = query["panel"] or ("" if query["metric"] else "Return")
    panel = Panel(", ".join(query["metric"]), "", [])
    if title:
        known = {panel.title: panel for panel in (*panels_of(run, names), *pipeline_panels(names))}
        if title not in known:
            yet = " yet" if run.is_live else ""
            raise BlockError(f"Run {run.pk} has no panel {title}{yet}.{suggest(title, known)}")
        panel = known[title]
    drawn = {line.metric for line in panel.lines}
    added = [name for name in dict.fromkeys(query["metric"]) if name in names - drawn]
    lines = [*panel.lines, *(Line(name, name) for name in added)]
    if len(lines) > 1:
        lines = [replace(line, label=line.label or line.metric) for line in lines]
    return replace(panel, title=query["title"] or panel.title, lines=lines)


class MatchupOptions(ScopeQuery):
    run = id_field()


def _scope_in(query: dict[str, Any]) -> dict[str, str]:
    """Returns the filters as they stand in a page's address."""
    scope = {name: value for name, value in query.items() if name != "run"}
    if not scope["superseded"]:
        del scope["superseded"]
    return {name: str(value).lower() for name, value in scope.items()}


def matchups(reading: Reading, query: dict[str, Any]) -> Figure:
    run, scope = reading.run(query["run"]), _scope_in(query)
    return _figure("matchups", run, matchups_context(run, query, scope) | {"scope": scope})


def ratings(reading: Reading, query: dict[str, Any]) -> Figure:
    run = reading.run(query["run"])
    rated, anchor = ratings_in(scope_of(run, query))
    data = {"ratings": rated, "anchor": anchor, "modules": run.modules, "pool": run.pool}
    return _figure("ratings", run, {"scope": _scope_in(query), "ratings": rated}, data)


class ReplayOptions(serializers.Serializer[Any]):
    replay = id_field()


def replay(reading: Reading, query: dict[str, Any]) -> Figure:
    found = Replay.objects.filter(pk=query["replay"], job__in=uses_of(reading.user)).first()
    if found is None:
        raise gone(f"Replay {query['replay']}")
    run = found.job.run
    stored = {"trace": (found.trace, "application/json"), "video": (found.video, "video/webm")}
    files = {
        part: File(key, content_type, reverse("replay-file", args=[found.pk, part]))
        for part, (key, content_type) in stored.items()
        if key
    }
    figure = _figure("replay", run, {"replay": found, "modules": run.modules})
    return replace(figure, files=files, is_live=False)


def _figure(template: str, run: Run, context: dict[str, Any], data: Any = None) -> Figure:
    context = context | {"run": run}
    return Figure.of(template, context, data, projects=[run.project_id], is_live=run.is_live)
