"""One set of filters for the explorer, its charts, REST and the exports."""

import math
from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from rlweb.episodes.totals import Scope
from rlweb.runs.models import Run
from rlweb.web import numbers
from rlweb.web.rest import SupersededQuery

OUTCOMES = {"win": 1, "draw": 0, "loss": -1}
SORTS = {"number": "id", "return": "stored_return", "length": "length"}
Query = Mapping[str, Any]


class Bound(numbers.FloatField):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)

    def to_internal_value(self, data: Any) -> float:
        value = super().to_internal_value(data)
        if not math.isfinite(value):
            self.fail("invalid")
        return value


def _count() -> numbers.IntegerField:
    return numbers.IntegerField(required=False, min_value=0, max_value=2**61)


def _name(text: str) -> serializers.CharField:
    return serializers.CharField(
        required=False, max_length=500, trim_whitespace=False, help_text=text
    )


class ScopeQuery(SupersededQuery):
    iteration_min = _count()
    iteration_max = _count()
    evaluation = serializers.BooleanField(required=False, help_text="By default, both kinds.")

    @classmethod
    def given(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the valid filters, treating an empty one as not given. Raises ValidationError."""
        query = cls(data={name: text for name, text in parameters.items() if text.strip()})
        query.is_valid(raise_exception=True)
        return query.validated_data

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        for name in (name.removesuffix("_min") for name in attrs if name.endswith("_min")):
            low, high = bounds(attrs, name)
            if low > high:
                raise serializers.ValidationError({f"{name}_min": f"It is above {name}_max."})
        return attrs


class EpisodeQuery(ScopeQuery):
    env_steps_min = _count()
    env_steps_max = _count()
    return_min = Bound(help_text="Of the episode: the sum over its agents.")
    return_max = Bound()
    length_min = _count()
    length_max = _count()
    truncated = serializers.BooleanField(required=False, help_text="False is terminated.")
    agent = _name("With `module`, that module played this agent.")
    module = _name("It played an agent.")
    agent_return_min = Bound(help_text="Of an agent that `agent` and `module` allow.")
    agent_return_max = Bound()
    opponent = _name("A module on another team than `module`.")
    outcome = serializers.ChoiceField(list(OUTCOMES), required=False, help_text="For `module`.")
    info = _name("A number in the last info of an agent that `agent` and `module` allow.")
    info_min = Bound()
    info_max = Bound()
    sort = serializers.ChoiceField(
        [sign + name for name in SORTS for sign in ("", "-")], required=False
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "info" not in attrs and attrs.keys() & {"info_min", "info_max"}:
            raise serializers.ValidationError({"info": "Say which number these bounds are for."})
        if attrs.get("outcome") in ("win", "loss") and not attrs.keys() & {"module", "opponent"}:
            raise serializers.ValidationError({"outcome": "Say whose it is: choose a module."})
        return super().validate(attrs)


def bounds(query: Query, name: str) -> tuple[float, float]:
    return query.get(f"{name}_min", -math.inf), query.get(f"{name}_max", math.inf)


def scope_of(run: Run, query: Query) -> Scope:
    first, last = query.get("iteration_min", Scope.first), query.get("iteration_max", Scope.last)
    return Scope(run, first, last, query.get("evaluation"), query.get("superseded", False))
