"""The runs that a comparison, an export or a bulk action is of."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers

from rlweb.accounts.models import User
from rlweb.runs.filters import RunFilter
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import runs_of, with_training_jobs
from rlweb.web.errors import InvalidInput
from rlweb.web.parameters import refuse_unused

MAX_RUNS = 500
_FILTERS = ("q", "state", "project", "archived", "with_archived")


class Choice(serializers.Serializer[Any]):
    run = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=2**63 - 1),
        max_length=MAX_RUNS,
        required=False,
        help_text="Ids. With none, the runs that the filters keep.",
    )
    q = serializers.CharField(
        required=False, allow_blank=True, help_text="As for the list of runs."
    )
    state = serializers.CharField(required=False, allow_blank=True)
    project = serializers.CharField(required=False, allow_blank=True)
    archived = serializers.BooleanField(default=False, help_text="Only the archived runs.")
    with_archived = serializers.BooleanField(default=False, help_text="Archived or not.")

    @classmethod
    def given(cls, parameters: Any) -> dict[str, Any]:
        """Returns the validated query. Raises InvalidInput."""
        query = cls(data=parameters)
        if not query.is_valid():
            raise InvalidInput(
                {name: [_first_message(errors)] for name, errors in query.errors.items()}
            )
        return query.validated_data


def refuse_filters_beside_ids(parameters: Mapping[str, Any], query: dict[str, Any]) -> None:
    """Raises InvalidInput for a filter in a request that also names its runs by id."""
    if query.get("run"):
        refuse_unused(parameters, _FILTERS, "`run` already names the runs")


def _first_message(errors: Any) -> str:
    return (
        _first_message(next(iter(errors.values()))) if isinstance(errors, dict) else str(errors[0])
    )


def chosen(user: User, query: dict[str, Any], most: int = MAX_RUNS) -> list[Run]:
    """Returns the runs, oldest first. Raises InvalidInput, also if one that was named is gone."""
    runs = remaining(user, query, most)
    if missing := missing_from(runs, query):
        raise InvalidInput({"run": [f"There is no run {missing[0]}. It may have been deleted."]})
    return runs


def remaining(user: User, query: dict[str, Any], most: int = MAX_RUNS) -> list[Run]:
    """Returns those of the runs that still exist, oldest first. Raises InvalidInput."""
    runs = with_training_jobs(runs_of(user)).defer("spec", "notes").prefetch_related("tags")
    runs = runs.order_by("pk")
    if query.get("run"):
        return list(runs.filter(pk__in=query["run"]))
    archived = None if query["with_archived"] else query["archived"]
    if len(found := list(_matching(runs, query | {"archived": archived})[: most + 1])) > most:
        raise InvalidInput({"q": [f"More than {most:,} runs match. Narrow the search."]})
    return found


def missing_from(runs: Sequence[Run], query: dict[str, Any]) -> list[int]:
    return sorted(set(query.get("run", ())) - {run.pk for run in runs})


def archived_left_out(user: User, query: dict[str, Any]) -> int:
    """Returns how many runs match the search, and are not chosen because they are archived."""
    if query.get("run") or query["archived"] or query["with_archived"]:
        return 0
    return _matching(runs_of(user), query | {"archived": True}).count()


def _matching(runs: QuerySet[Run], query: dict[str, Any]) -> QuerySet[Run]:
    filters = RunFilter(query, runs)
    if not filters.is_valid():
        raise InvalidInput({name: list(errors) for name, errors in filters.errors.items()})
    return filters.qs
