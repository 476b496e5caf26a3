"""Runs grouped by a setting: each group's curve, and a verdict on two of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rest_framework import serializers

from rlweb.comparing.choosing import Choice
from rlweb.comparing.settings import differing, settings_by_run
from rlweb.metrics import outcomes, statistics
from rlweb.metrics.api import CurveQuery
from rlweb.metrics.outcomes import Curve
from rlweb.metrics.smoothing import smoothed
from rlweb.metrics.verdict import Verdict, verdict_on
from rlweb.runs.models import Run, SettingValue
from rlweb.runs.selectors import scores
from rlweb.runs.selectors.search import setting_path
from rlweb.sweeps.models import Trial
from rlweb.web import numbers
from rlweb.web.errors import InvalidInput
from rlweb.web.templatetags.figures import setting
from trainer.conversion.dumps import OTHER_LIBRARIES, UNKNOWN_ENV
from trainer.spec.fields.field_overrides import ENV, SEED
from trainer.spec.opponents import WIN_RATE
from trainer.spec.sweeping import VARIANT, label_of

Line = tuple[np.ndarray, np.ndarray]

ALL = "*"
"""Groups by every setting but the seed."""
CONFIGURATION = "configuration"
"""Groups a sweep's runs as its leaderboard does."""


class GroupQuery(Choice, CurveQuery):
    metric = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        max_length=8,
        default=list,
        help_text="By default that of the runs' goal, or else return_mean, or for zero-sum games "
        "the win rate. The verdict is on the first.",
    )
    group = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="A setting, algorithm, env, tag, a sweep's configuration, "
        "or * for all settings but the seed.",
    )
    centre = serializers.ChoiceField(["mean", "iqm"], default="mean")
    a = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="A group for the verdict, or `run 12` for that run's. By default the first.",
    )
    b = serializers.CharField(default="", allow_blank=True)
    better = serializers.ChoiceField(["higher", "lower"], default="higher")
    at = numbers.FloatField(
        required=False, allow_null=True, help_text="The x at which the verdict scores the runs."
    )
    x_min = numbers.FloatField(default=None, allow_null=True, help_text="Of the bands.")
    x_max = numbers.FloatField(default=None, allow_null=True)

    def validate_metric(self, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))


def with_default_metric(query: dict[str, Any], runs: Sequence[Run]) -> dict[str, Any]:
    """Returns the query with a metric: by default the runs' goal, win rate or mean return.

    A run that has not begun does not know yet whether its game is zero-sum.
    """
    headlines = {scores.headline_metric(run) for run in runs if run.iteration} - {None}
    default = WIN_RATE if headlines == {WIN_RATE} else scores.RETURN
    return query | {"metric": query["metric"] or [outcomes.goal_metric(runs) or default]}


def groups_of(runs: Sequence[Run], by: str) -> dict[str, list[Run]]:
    """Returns the runs grouped by name, in the order of each group's first run.

    Raises InvalidInput.
    """
    if by == CONFIGURATION:
        return _by_configuration(runs)
    paths, values = _settings_to_group_by(runs, by)

    def name_of(run: Run, shown: Callable[[str], str]) -> str:
        own = values[run.pk] | {"tag": " ".join(map(str, run.tags.all())) or "none"}
        if by in ("algorithm", "env", "tag"):
            return own[by] or "unknown"
        named = (f"{path.rpartition('.')[2]} {shown(own.get(path, 'unset'))}" for path in paths)
        return ", ".join(named) or "all"

    exact, rounded = ([name_of(run, shown) for run in runs] for shown in (str, setting))
    return _grouped(runs, exact, rounded)


def _grouped(runs: Sequence[Run], exact: list[str], rounded: list[str]) -> dict[str, list[Run]]:
    """Groups the runs by their rounded names, or by the exact ones if rounding merges groups."""
    names = rounded if len(set(rounded)) == len(set(exact)) else exact
    found = defaultdict(list)
    for run, name in zip(runs, names, strict=True):
        found[name].append(run)
    return dict(found)


def _by_configuration(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Groups a sweep's runs by configuration.

    The environment is no part of a name, since a group may span several.
    """
    trials = Trial.objects.filter(run__in=runs).values_list("run", "configuration__values")
    drawn = {
        pk: {path: value for path, value in values.items() if path != ENV} for pk, values in trials
    }

    def name_of(run: Run, *, exact: bool) -> str:
        if run.pk not in drawn:
            return "in no sweep"
        values = drawn[run.pk].items()
        shown = {
            path: str(value) if exact and isinstance(value, float) else value
            for path, value in values
        }
        return label_of(shown) or "all"

    exact, rounded = ([name_of(run, exact=flag) for run in runs] for flag in (True, False))
    return _grouped(runs, exact, rounded)


def _settings_to_group_by(
    runs: Sequence[Run], by: str
) -> tuple[list[str], dict[int, dict[str, str]]]:
    """Returns the paths, and each run's values. A dict stands for its entries that differ."""
    if by == ALL:
        values = settings_by_run(runs)
        return _distinguishing_paths(values), values
    if by in ("algorithm", "env", "tag"):
        return [by], settings_by_run(runs, [by])
    inside = SettingValue.objects.filter(run__in=runs, path__startswith=f"{by}.")
    if entries := sorted(inside.values_list("path", flat=True).distinct()):
        values = settings_by_run(runs, entries)
        return [path for path in differing(values) if path in entries], values
    try:
        path = setting_path(by, Run.objects.filter(project__in={run.project_id for run in runs}))
    except ValueError as error:
        raise InvalidInput({"group": [str(error)]}) from None
    return [path], settings_by_run(runs, [path])


def _distinguishing_paths(values: dict[int, dict[str, str]]) -> list[str]:
    """Returns the settings that tell the runs apart, other than the seed and the environment.

    A variant's name stands for the settings that it decides. So does the algorithm's beside another
    library's runs, which share no setting with RLlib's.
    """
    paths = [path for path in differing(values) if path not in (SEED, "env")]
    if VARIANT in paths and all(VARIANT in settings for settings in values.values()):
        return _led_by(VARIANT, paths, values)
    algorithms = {settings["algorithm"] for settings in values.values()}
    if len(algorithms) > 1 and any(name.startswith(OTHER_LIBRARIES) for name in algorithms):
        return _led_by("algorithm", paths, values)
    return paths


def _led_by(leader: str, paths: list[str], values: dict[int, dict[str, str]]) -> list[str]:
    """Returns the leader, and those of the paths whose values do not follow from its value."""
    pairs = {
        path: {(settings[leader], settings.get(path)) for settings in values.values()}
        for path in paths
    }
    return [leader, *(path for path in paths if len(pairs[path]) > len(pairs[leader]))]


def bands_of(groups: dict[str, list[Run]], query: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns each group's curve across seeds, with its confidence interval.

    Different environments are not pooled: a group has a band for each.
    """
    trim = statistics.TRIM if query["centre"] == "iqm" else 0
    low, high = query["x_min"], query["x_max"]
    within = (-math.inf if low is None else low, math.inf if high is None else high)
    is_lower = query["better"] == "lower"
    all_runs = [run for runs in groups.values() for run in runs]
    bands = []
    for metric in query["metric"]:
        curves = dict(zip(all_runs, _curves(all_runs, metric, query["x"]), strict=True))
        worst = {
            env: outcomes.worst_value(
                [curve for curve in curves.values() if curve.env == env], lower_is_better=is_lower
            )
            for env in {run.env for run in all_runs}
        }
        for name, runs in groups.items():
            for env in dict.fromkeys(run.env for run in runs):
                own = [curves[run] for run in runs if run.env == env]
                lines = [(curve.x, smoothed(curve.y, query["smooth"])) for curve in own]
                if metric == query["metric"][0]:  # Only of this one is it known what is worse.
                    lines = _extended(own, lines, worst[env])
                by_seed = defaultdict(list)
                for curve, line in zip(own, lines, strict=True):
                    by_seed[curve.seed].append(line)
                band = statistics.band(list(by_seed.values()), trim, within)
                failed = len({curve.seed for curve in own if curve.has_failed})
                bands.append({"group": name, "env": env, "metric": metric, "failed": failed} | band)
    places = {name: place for place, name in enumerate(groups)}
    return sorted(bands, key=lambda band: places[band["group"]])


def _extended(curves: Sequence[Curve], lines: Sequence[Line], worst: float) -> list[Line]:
    """Extends the lines of runs that failed or stopped at a goal to the end of their group's.

    Otherwise the mean would rise as the bad seeds crash, and fall as the good ones finish. A failed
    run goes on at the worst value, and one that met its goal at its last.
    """
    start = min((curve.x[0] for curve in curves if len(curve.x)), default=math.inf)
    end = max(curve.end for curve in curves)
    carried = []
    for curve, (x, y) in zip(curves, lines, strict=True):
        has_goal = any(curve.steps_to(goal) is not None for goal in curve.goals)
        if curve.end < end and (curve.has_failed or (curve.is_finished and has_goal)):
            since = np.nextafter(curve.end, end) if len(x) else start
            value = worst if curve.has_failed else y[-1]
            carried.append((np.append(x, [since, end]), np.append(y, [value, value])))
        else:
            carried.append((x, y))
    return carried


def seeds_of(runs: Sequence[Run]) -> list[str]:
    """Returns each run's seed. An imported run that names none is taken to have its own."""
    values = settings_by_run(runs, [SEED])
    given = ((run, values[run.pk].get(SEED, "")) for run in runs)
    return [seed if seed.isdigit() else f"run {run.pk}" for run, seed in given]


def _curves(runs: Sequence[Run], metric: str, axis: str) -> list[Curve]:
    return outcomes.curves_of(runs, metric, axis, seeds_of(runs))


def named(groups: dict[str, list[Run]], asked: str) -> str | None:
    holding = (name for name, runs in groups.items() for run in runs if asked == f"run {run.pk}")
    return asked if asked in groups else next(holding, None)


def pair_in(groups: dict[str, list[Run]], query: dict[str, Any]) -> list[str]:
    """Returns the names of the two groups to compare: those asked for, or else the first."""
    asked = filter(None, (named(groups, query[side]) for side in "ab"))
    return list(dict.fromkeys([*asked, *groups]))[:2]


def verdict_of(groups: dict[str, list[Run]], query: dict[str, Any]) -> Verdict | None:
    if len(groups) < 2:
        return None
    metric = query["metric"][0]
    axis = query["x"]
    sides = {name: _curves(groups[name], metric, axis) for name in pair_in(groups, query)}
    is_lower = query["better"] == "lower"
    return verdict_on(sides, lower_is_better=is_lower, at=query.get("at"), axis=axis)


def cautions_on(groups: dict[str, list[Run]]) -> list[str]:
    """Returns the ways in which the runs of a group are not plain repeats of one experiment."""
    runs = [run for members in groups.values() for run in members]
    seeds = dict(zip(runs, seeds_of(runs), strict=True))
    distinct_seeds = {
        (name, run.env, seeds[run]) for name, members in groups.items() for run in members
    }
    cautions = []
    if len(distinct_seeds) < len(runs):
        cautions.append("Runs of a group that share a seed are averaged, and count as one seed.")
    if sum(run.env == UNKNOWN_ENV for run in runs) > 1:
        cautions.append("Runs whose environment is unknown are taken to share one.")
    return cautions
