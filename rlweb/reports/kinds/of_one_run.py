"""The blocks that show one run: a chart, its matchups and ratings, a replay, and media."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from django.urls import reverse
from rest_framework import serializers

from rlweb.episodes.filters import ScopeQuery, scope_of
from rlweb.episodes.selectors import ratings_in
from rlweb.episodes.views.explorer import matchups_context
from rlweb.episodes.views.run_panels import dots_of
from rlweb.media.selectors import frame_of
from rlweb.metrics.api import CurveQuery, thinned_series
from rlweb.metrics.panels import Panel, panels_of, pipeline_panels
from rlweb.metrics.selectors import names_of
from rlweb.policies.models import Replay
from rlweb.policies.selectors import uses_of
from rlweb.reports.document import BlockError
from rlweb.reports.figures import Figure, File, Reading, gone
from rlweb.runs.models import Run
from rlweb.runs.selectors.changes import marks_of
from rlweb.web import numbers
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
    """The browser makes the panel from a layout's entry, as it does on the run's page."""
    run = reading.run(query["run"])
    names = set(names_of(run).values())
    title = query["panel"] or ("" if query["metric"] else "Return")
    usual = _panels_titled(title, run, names) if title else []
    wanted = [*(line.metric for panel in usual for line in panel.lines), *query["metric"]]
    if not (logged := [name for name in dict.fromkeys(wanted) if name in names]):
        raise _lacks(run, "metric", wanted[0], names)
    asked = query | {"metric": [*logged, "env_steps"], "points": _POINTS, "superseded": True}
    entry = {"key": title, "metrics": query["metric"], "scale": query["scale"]}
    data = {
        "entry": entry | ({"title": query["title"]} if query["title"] else {}),
        "layout": {"x": query["x"], "smooth": query["smooth"]},
        "panels": usual,
        "logged": logged,
        "series": thinned_series([run], asked),
        "dots": dots_of(run) if any(panel.dots for panel in usual) else None,
        "catalog": {"modules": run.modules, "pool": run.pool, "changes": marks_of(run)},
    }
    return _figure("chart", run, {}, data)


def _panels_titled(title: str, run: Run, names: set[str]) -> list[Panel]:
    known = [*panels_of(run, names), *pipeline_panels(names)]
    if found := [panel for panel in known if panel.title == title]:
        return found
    raise _lacks(run, "panel", title, [panel.title for panel in known])


def _lacks(run: Run, what: str, name: str, known: Iterable[str]) -> BlockError:
    yet = " yet" if run.is_live else ""
    reason = f"Run {run.pk} has no {what} {name}{yet}.{suggest(name, known)}"
    return BlockError(reason, is_live=run.is_live)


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
    run = reading.run(found.job.run_id or 0)
    stored = {"trace": (found.trace, "application/json"), "video": (found.video, "video/webm")}
    files = {
        part: File(key, content_type, reverse("replay-file", args=[found.pk, part]))
        for part, (key, content_type) in stored.items()
        if key
    }
    figure = _figure("replay", run, {"replay": found, "modules": run.modules})
    return replace(figure, files=files, is_live=False)


class MediaOptions(serializers.Serializer[Any]):
    run = id_field()
    name = serializers.CharField(trim_whitespace=False)
    kind = serializers.ChoiceField(["video", "image"], required=False)
    iteration = numbers.IntegerField(min_value=0, max_value=2**61, default=None)
    skip = numbers.IntegerField(min_value=0, max_value=2**31, default=0)


def media(reading: Reading, query: dict[str, Any]) -> Figure:
    """Shows what was logged under a name at an iteration, by default the latest."""
    run = reading.run(query["run"])
    kinds = [query["kind"]] if "kind" in query else ["video", "image"]
    tracks = run.media_tracks.filter(kind__in=kinds)
    if not (track := tracks.filter(name=query["name"]).order_by("-kind").first()):
        raise _lacks(run, " or ".join(kinds), query["name"], tracks.values_list("name", flat=True))
    frame = frame_of(track, "iteration", query["iteration"], query["skip"])
    if not frame.items:
        raise BlockError(f"Run {run.pk} has no such {track.kind} there.", is_live=run.is_live)
    files = {
        str(place): File(
            item.path, item.content_type, item.get_absolute_url(), item.offset, item.size
        )
        for place, item in enumerate(frame.items)
    }
    return replace(_figure("media", run, {"track": track, "frame": frame}), files=files)


def _figure(template: str, run: Run, context: dict[str, Any], data: Any = None) -> Figure:
    context = context | {"run": run}
    return Figure.of(template, context, data, projects=[run.project_id], is_live=run.is_live)
