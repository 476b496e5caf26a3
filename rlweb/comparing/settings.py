"""Runs' settings side by side, defaults included."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import Case, CharField, FilteredRelation, FloatField, Q, QuerySet, Value, When
from django.db.models.functions import Cast

from rlweb.runs.indexing import defaults, number_of, text_of
from rlweb.runs.models import Run, SettingValue
from rlweb.runs.selectors.search import defaults_by_algorithm
from trainer.spec.fields.field_overrides import ENV, SEED


def settings_by_run(
    runs: Sequence[Run], paths: Sequence[str] | None = None
) -> dict[int, dict[str, str]]:
    """Returns each run's settings as text: at `paths`, or at every path that any of them sets.

    An imported run has only what its folder gave, since RLlib's defaults have changed.
    """
    rows = SettingValue.objects.filter(run__in=[run.pk for run in runs])
    if paths is None:
        paths = list(rows.filter(is_compared=True).values_list("path", flat=True).distinct())
    given: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for pk, path, text in rows.filter(path__in=paths).values_list("run", "path", "text"):
        given[pk][path] = text
    unset = {
        algorithm: {
            path: text_of(defaults(algorithm)[path])
            for path in sorted(paths)
            if path in defaults(algorithm)
        }
        for algorithm in {run.algorithm for run in runs if run.is_launched}
    }
    return {
        run.pk: {"algorithm": run.algorithm, "env": run.env}
        | (unset[run.algorithm] | {SEED: str(run.seed)} if run.is_launched else {})
        | given[run.pk]
        for run in runs
    }


def all_settings_of(runs: Sequence[Run]) -> dict[int, dict[str, Any]]:
    """Returns each run's settings with all of its defaults: numbers, booleans, None and text."""
    rows = SettingValue.objects.filter(run__in=[run.pk for run in runs], is_compared=True)
    paths = set(rows.values_list("path", flat=True).distinct())
    paths.update(*(defaults(name) for name in {run.algorithm for run in runs if run.is_launched}))
    flags = {"true": True, "false": False}
    return {
        pk: {path: flags[text] if text in flags else _typed(text) for path, text in own.items()}
        for pk, own in settings_by_run(runs, sorted(paths - {ENV})).items()
    }


def with_sort_keys(runs: QuerySet[Run], path: str) -> tuple[QuerySet[Run], list[Any]]:
    """Returns the runs, and the expressions that order them by a setting: numbers, then texts."""
    runs = runs.alias(
        own=FilteredRelation("setting_values", condition=Q(setting_values__path=path))
    )
    left_out = Q(own__id=None, origin=Run.Origin.LAUNCHED)
    numbers = [When(left_out, then=Cast("seed", FloatField()))] if path == SEED else []
    texts = []
    for algorithm, default in defaults_by_algorithm(path).items():
        if (number := number_of(default)) is not None:
            numbers.append(When(left_out, algorithm=algorithm, then=Value(number)))
        texts.append(When(left_out, algorithm=algorithm, then=Value(text_of(default))))
    return runs, [
        Case(*numbers, default="own__number", output_field=FloatField()),
        Case(*texts, default="own__text", output_field=CharField()),
    ]


def typed(values: dict[int, dict[str, str]]) -> dict[int, dict[str, Any]]:
    """Returns the settings for an export: a number as a number, null as None, the rest as text."""
    return {pk: {path: _typed(text) for path, text in own.items()} for pk, own in values.items()}


def _typed(text: str) -> int | float | str | None:
    if re.fullmatch(r"0|-?[1-9]\d{0,14}", text):
        return int(text)
    if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", text) and text_of(float(text)) == text:
        return float(text)
    return None if text == "null" else text


def column_types(values: dict[int, dict[str, Any]]) -> dict[str, type]:
    """Returns, by path, the narrowest of int, float and str that holds each run's value."""
    types: defaultdict[str, set[type]] = defaultdict(set)
    for own in values.values():
        for path, value in own.items():
            types[path].add(type(value))
    return {
        path: next((kind for kind in (str, float, int) if kind in found), str)
        for path, found in types.items()
    }


def differing(values: dict[int, dict[str, str]]) -> list[str]:
    """Returns the paths at which the runs differ, first those that most runs have.

    That a run lacks a setting is no difference if all that have it are at the default.
    """
    paths = Counter(path for settings in values.values() for path in settings)
    found = [path for path in paths if _differ(values.values(), path)]
    return sorted(found, key=lambda path: (-paths[path], path == SEED))


def _differ(runs: Collection[dict[str, str]], path: str) -> bool:
    known = {(run["algorithm"], run[path]) for run in runs if path in run}
    if len({text for _, text in known}) > 1:
        return True
    return any(path not in run for run in runs) and any(
        path not in defaults(algorithm) or text != text_of(defaults(algorithm)[path])
        for algorithm, text in known
    )
