"""Runs grouped by a setting: each group's curve, and a verdict on two of them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from rest_framework import serializers

from rlweb.comparing import statistics
from rlweb.comparing.choosing import Choice
from rlweb.comparing.settings import differing, settings_by_run
from rlweb.comparing.verdict import Curve, Verdict, verdict_on
from rlweb.metrics.api import CurveQuery
from rlweb.metrics.selectors import series_of_each
from rlweb.metrics.smoothing import smoothed
from rlweb.runs import scores
from rlweb.runs.conditions import setting_path
from rlweb.runs.models import Run, State
from rlweb.web.templatetags.figures import setting
from trainer.conversion.dumps import UNKNOWN_ENV
from trainer.spec.opponents import WIN_RATE
from trainer.spec.problems import SpecError
from trainer.spec.sweeping import VARIANT
from trainer.spec.table import SEED

ALL = "*"
"""Groups by every setting but the seed."""


class GroupQuery(Choice, CurveQuery):
    metric = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        max_length=8,
        default=list,
        help_text="By default return_mean, or for zero-sum games the win rate. "
        "The verdict is on the first.",
    )
    group = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="A setting, algorithm, env, tag, or * for all settings but the seed.",
    )
    centre = serializers.ChoiceField(["mean", "iqm"], default="mean")
    a = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="A group for the verdict, or `run 12` for that run's. By default the first.",
    )
    b = serializers.CharField(default="", allow_blank=True)
    better = serializers.ChoiceField(["higher", "lower"], default="higher")
    at = serializers.FloatField(
        required=False, allow_null=True, help_text="The x at which the verdict scores the runs."
    )
    x_min = serializers.FloatField(default=None, allow_null=True, help_text="Of the bands.")
    x_max = serializers.FloatField(default=None, allow_null=True)

    def validate_metric(self, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))


def with_default_metric(query: dict[str, Any], runs: Sequence[Run]) -> dict[str, Any]:
    """A run that has not begun does not know yet whether its game is zero-sum."""
    headlines = {scores.headline_metric(run) for run in runs if run.iteration} - {None}
    default = WIN_RATE if headlines == {WIN_RATE} else scores.RETURN
    return query | {"metric": query["metric"] or [default]}


def groups_of(runs: Sequence[Run], by: str) -> dict[str, list[Run]]:
    """By name, in the order of their first runs. Raises SpecError."""
    among = Run.objects.filter(project__in={run.project_id for run in runs})
    try:
        paths = [by] if by in (ALL, "algorithm", "env", "tag") else [setting_path(by, among)]
    except ValueError as error:
        raise SpecError({"group": [str(error)]}) from None
    values = settings_by_run(runs, None if by == ALL else paths)
    if by == ALL:
        paths = _telling_apart(values)

    def name_of(run: Run, shown: Callable[[str], str]) -> str:
        own = values[run.pk] | {"tag": " ".join(map(str, run.tags.all())) or "none"}
        if by in ("algorithm", "env", "tag"):
            return own[by] or "unknown"
        named = (f"{path.rpartition('.')[2]} {shown(own.get(path, 'unset'))}" for path in paths)
        return ", ".join(named) or "all"

    exact, rounded = ([name_of(run, shown) for run in runs] for shown in (str, setting))
    found = defaultdict(list)
    for run, name in zip(
        runs, rounded if len(set(rounded)) == len(set(exact)) else exact, strict=True
    ):
        found[name].append(run)
    return dict(found)


def _telling_apart(values: dict[int, dict[str, str]]) -> list[str]:
    """A variant's name stands for the settings that it decides."""
    paths = [path for path in differing(values) if path not in (SEED, "env")]
    if VARIANT not in paths or not all(VARIANT in each for each in values.values()):
        return paths
    pairs = {path: {(each[VARIANT], each.get(path)) for each in values.values()} for path in paths}
    return [VARIANT, *(path for path in paths if len(pairs[path]) > len(pairs[VARIANT]))]


def bands_of(groups: dict[str, list[Run]], query: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns on unlike environments are not pooled: a group has a band for each."""
    trim, found = statistics.TRIM * (query["centre"] == "iqm"), []
    low, high = query["x_min"], query["x_max"]
    within = (-math.inf if low is None else low, math.inf if high is None else high)
    for name, runs in groups.items():
        for env, metric in itertools.product(dict.fromkeys(r.env for r in runs), query["metric"]):
            by_seed = defaultdict(list)
            for each in _curves([run for run in runs if run.env == env], metric, query["x"]):
                by_seed[each.seed].append((each.x, smoothed(each.y, query["smooth"])))
            band = statistics.band(list(by_seed.values()), trim, within)
            found.append({"group": name, "env": env, "metric": metric, **band})
    return found


def seeds_of(runs: Sequence[Run]) -> list[str]:
    """An imported run that names no seed had one of its own."""
    values = settings_by_run(runs, [SEED])
    given = ((run, values[run.pk].get(SEED, "")) for run in runs)
    return [seed if seed.isdigit() else f"run {run.pk}" for run, seed in given]


def _curves(runs: Sequence[Run], metric: str, axis: str) -> list[Curve]:
    every = zip(runs, seeds_of(runs), series_of_each(runs, [metric], axis), strict=True)
    return [
        Curve(each[metric][0], each[metric][1], run.env, seed, run.state == State.FINISHED)
        for run, seed, each in every
    ]


def named(groups: dict[str, list[Run]], asked: str) -> str | None:
    holding = (name for name, runs in groups.items() for run in runs if asked == f"run {run.pk}")
    return asked if asked in groups else next(holding, None)


def pair_in(groups: dict[str, list[Run]], query: dict[str, Any]) -> list[str]:
    """The two that were asked for, or else the first."""
    asked = filter(None, (named(groups, query[side]) for side in "ab"))
    return list(dict.fromkeys([*asked, *groups]))[:2]


def verdict_of(groups: dict[str, list[Run]], query: dict[str, Any]) -> Verdict | None:
    if len(groups) < 2:
        return None
    metric, axis = query["metric"][0], query["x"]
    sides = {name: _curves(groups[name], metric, axis) for name in pair_in(groups, query)}
    is_lower = query["better"] == "lower"
    return verdict_on(sides, lower_is_better=is_lower, at=query.get("at"), axis=axis)


def cautions_on(groups: dict[str, list[Run]]) -> list[str]:
    """Ways in which the runs of a group are not plain repeats of one experiment."""
    runs = [run for each in groups.values() for run in each]
    seeds = dict(zip(runs, seeds_of(runs), strict=True))
    kinds = {(name, run.env, seeds[run]) for name, each in groups.items() for run in each}
    found = ["Runs of a group that share a seed are averaged, and count as one seed."] * (
        len(kinds) < len(runs)
    )
    if sum(run.env == UNKNOWN_ENV for run in runs) > 1:
        found.append("Runs whose environment is unknown are taken to share one.")
    return found
