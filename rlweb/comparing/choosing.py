"""The runs that a comparison, an export or a bulk action is of."""

from typing import Any

from rest_framework import serializers

from rlweb.accounts.models import User
from rlweb.runs.filters import RunFilter
from rlweb.runs.models import Run
from rlweb.runs.selectors import runs_of, with_training_jobs
from trainer.spec.problems import SpecError

MAX_RUNS = 500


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
    archived = serializers.BooleanField(default=False)

    @classmethod
    def given(cls, parameters: Any) -> dict[str, Any]:
        """Raises SpecError."""
        query = cls(data=parameters)
        if not query.is_valid():
            raise SpecError({name: [_said(each)] for name, each in query.errors.items()})
        return query.validated_data


def _said(errors: Any) -> str:
    return _said(next(iter(errors.values()))) if isinstance(errors, dict) else str(errors[0])


def chosen(user: User, query: dict[str, Any], most: int = MAX_RUNS) -> list[Run]:
    """Oldest first. Raises SpecError."""
    runs = with_training_jobs(runs_of(user)).defer("spec", "notes").prefetch_related("tags")
    runs = runs.order_by("pk")
    if query.get("run"):
        found = list(runs.filter(pk__in=query["run"]))
        if missing := set(query["run"]) - {run.pk for run in found}:
            raise SpecError({"run": [f"There is no run {min(missing)}. It may have been deleted."]})
        return found
    filters = RunFilter(query, runs)
    if not filters.is_valid():
        raise SpecError({name: list(each) for name, each in filters.errors.items()})
    if len(found := list(filters.qs[: most + 1])) > most:
        raise SpecError({"q": [f"More than {most:,} runs match. Narrow the search."]})
    return found
