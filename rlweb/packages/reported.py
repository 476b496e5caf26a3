"""Reads what a script, or the reading of a source, says of an Algorithm. Both run users' code."""

import math
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rlweb.web.errors import Conflict
from trainer.algorithms import ALGORITHMS
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import Demand
from trainer.spec.fields.field_overrides import ENV

_DEMAND = TypeAdapter(Demand)


def read_built(data: dict[str, Any]) -> BuiltConfig:
    """Raises Conflict for a config that cannot be read, so that it is not sent again."""
    try:
        built = BuiltConfig.model_validate(data)
    except ValidationError as error:
        raise _unreadable("config", error) from None
    if built.algorithm not in ALGORITHMS:
        raise Conflict(f"This server does not know the algorithm {built.algorithm}.")
    if not isinstance(built.values.get(ENV, ""), str):
        raise Conflict("The Algorithm's config cannot be read: its environment has no name.")
    return built


def read_demand(data: dict[str, Any]) -> Demand:
    """Raises Conflict for resources that cannot be read, or that no cluster could count."""
    try:
        demand = _DEMAND.validate_python(data)
    except ValidationError as error:
        raise _unreadable("resources", error) from None
    if "bundles" not in data:
        raise Conflict("The Algorithm's resources cannot be read: they have no bundles.")
    for bundle in demand.everything:
        for name, amount in bundle.resources.items():
            if not 0 <= amount < math.inf:
                raise Conflict(f"The Algorithm's {bundle.role} asks for {amount:g} of {name}.")
    return demand


def _unreadable(what: str, error: ValidationError) -> Conflict:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    return Conflict(f"The Algorithm's {what} cannot be read. {place}: {fault['msg']}.")
