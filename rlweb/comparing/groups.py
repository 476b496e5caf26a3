"""Runs grouped by a setting: each group's curve, and a verdict on two of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from rlweb.comparing import statistics
from rlweb.comparing.choosing import Choice
from rlweb.comparing.settings import differing, settings_by_run
from rlweb.comparing.verdict import Curve, Verdict, verdict_on
from rlweb.metrics.api import CurveQuery
from rlweb.metrics.selectors import series_of_each
from rlweb.metrics.smoothing import smoothed
from rlweb.runs.conditions import setting_path
from rlweb.runs.models import Run
from trainer.spec.problems import SpecError
from trainer.spec.table import SEED

ALL = "*"
"""Groups by every setting but the seed."""


class GroupQuery(Choice, CurveQuery):
    metric = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        max_length=8,
        default=list,
        help_text="By default, return_mean. The verdict is on the first.",
    )
    group = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="A setting, algorithm, env, tag, or * for all settings but the seed.",
    )
    centre = serializers.ChoiceField(["mean", "iqm"], default="mean")
    a = serializers.CharField(
        default="", allow_blank=True, help_text="A group for the verdict; by default the first."
    )
    b = serializers.CharField(default="", allow_blank=True)
    better = serializers.ChoiceField(["higher", "lower"], default="higher")

    def validate_metric(self, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names)) or ["return_mean"]


def groups_of(runs: Sequence[Run], by: str) -> dict[str, list[Run]]:
    """By name, in the order of their first runs. Raises SpecError."""
    among = Run.objects.filter(project__in={run.project_id for run in runs})
    try:
        paths = [by] if by in (ALL, "algorithm", "env", "tag") else [setting_path(by, among)]
    except ValueError as error:
        raise SpecError({"group": [str(error)]}) from None
    values = settings_by_run(runs, None if by == ALL else paths)
    if by == ALL:
        paths = [path for path in differing(values) if path not in (SEED, "env")]
    found = defaultdict(list)
    for run in runs:
        own = values[run.pk] | {"tag": " ".join(map(str, run.tags.all())) or "none"}
        named = (f"{path.rpartition('.')[2]} {own.get(path, 'unset')}" for path in paths)
        name = own[by] if by in ("algorithm", "env", "tag") else ", ".join(named)
        found[name or "all"].append(run)
    return dict(found)


def bands_of(groups: dict[str, list[Run]], query: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns on unlike environments are not pooled: a group has a band for each."""
    trim, found = statistics.TRIM * (query["centre"] == "iqm"), []
    for name, runs in groups.items():
        for env in dict.fromkeys(run.env for run in runs):
            seeds = [run for run in runs if run.env == env]
            for metric in query["metric"]:
                curves = _curves(seeds, metric, query["x"])
                band = statistics.band([(x, smoothed(y, query["smooth"])) for x, y in curves], trim)
                found.append({"group": name, "env": env, "metric": metric, **band})
    return found


def _curves(runs: Sequence[Run], metric: str, axis: str) -> list[Curve]:
    return [each[metric] for each in series_of_each(runs, [metric], axis)]


def pair_in(groups: dict[str, list[Run]], query: dict[str, Any]) -> list[str]:
    """The two that were asked for, or else the first."""
    return list(
        dict.fromkeys([each for each in (query["a"], query["b"]) if each in groups] + list(groups))
    )[:2]


def verdict_of(groups: dict[str, list[Run]], query: dict[str, Any]) -> Verdict | None:
    if len(groups) < 2:
        return None
    sides = {}
    for name in pair_in(groups, query):
        curves = _curves(groups[name], query["metric"][0], query["x"])
        sides[name] = [(run.env, curve) for run, curve in zip(groups[name], curves, strict=True)]
    return verdict_on(sides, lower_is_better=query["better"] == "lower")
