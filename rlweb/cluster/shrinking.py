"""Finds the smallest change to a spec that makes it fit: fewest settings, then least taken away."""

import bisect
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rlweb.cluster.fit import seats
from rlweb.cluster.placement import Room, total
from trainer.spec.building.bundles import Demand, demand_of
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.problems import Changes

Ladders = dict[str, Sequence[Any]]
"""For each setting, the values that ask for less than it does, least first."""

_ROLES = (
    "env_runners.{}_per_env_runner",
    "learners.{}_per_learner",
    "evaluation.{}_per_offline_eval_runner",
    "resources.{}_for_main_process",
)
_MAPPERS = "offline_data.map_batches_kwargs"


def changes_that_fit(spec: Spec, demand: Demand, free_by_node: Sequence[Room]) -> list[Changes]:
    """The smallest first."""

    def after(changes: Changes) -> Demand:
        return demand_of(Spec(changed(spec.data, changes)))

    def fits(changes: Changes) -> bool:
        smaller = after(changes)
        return all(each.resources for each in smaller.bundles) and bool(
            seats(smaller, free_by_node)
        )

    def highest(path: str, others: Changes) -> Changes:
        """The lowest rung is known to fit."""
        ladder = ladders[path]
        too_much = bisect.bisect(ladder, False, 1, key=lambda v: not fits(others | {path: v}))
        return others | {path: ladder[too_much - 1]}

    def kept(changes: Changes) -> list[float]:
        """The share that is left of each resource, the hardest hit first."""
        needs, wanted = (total(b.resources for b in d.everything) for d in (after(changes), demand))
        return sorted(needs.get(name, 0) / amount for name, amount in wanted.items())

    ladders = {path: rungs for path, rungs in _ladders(spec, demand) if rungs}
    if alone := [highest(path, {}) for path in ladders if fits({path: ladders[path][0]})]:
        return sorted(alone, key=kept, reverse=True)
    changes = {path: rungs[0] for path, rungs in ladders.items()}
    if not fits(changes):
        return []
    for path in reversed(ladders):
        if fits(without := {key: value for key, value in changes.items() if key != path}):
            changes = without
    for path in list(changes):
        changes = highest(path, changes)
    return [changes]


def _ladders(spec: Spec, demand: Demand) -> Iterator[tuple[str, Sequence[Any]]]:
    """Those that cost a run least come first."""
    value = spec.effective
    yield "resources.placement_strategy", ["PACK"] * (demand.strategy != "PACK")
    if spec.is_offline:
        yield f"{_MAPPERS}.num_cpus", [0] * bool(value(f"{_MAPPERS}.num_cpus"))
    for path in (
        *("evaluation.evaluation_num_env_runners", "evaluation.num_offline_eval_runners"),
        *("learners.num_aggregator_actors_per_learner", "env_runners.num_env_runners"),
        "learners.num_learners",
    ):
        needs_one = "evaluation_num" in path and value("evaluation.evaluation_parallel_to_training")
        yield path, range(bool(needs_one), value(path) or 0)
    for role in _ROLES:
        cpus, gpus, custom = map(role.format, ("num_cpus", "num_gpus", "custom_resources"))
        if isinstance(value(cpus), int | float):
            yield cpus, range(1, min(math.ceil(value(cpus)), 10_000))
        if asked := value(gpus):
            # Two learners cannot share a card, so a whole one is never cut into parts.
            whole = range(min(math.ceil(asked), 10_000))
            yield gpus, whole if asked >= 1 else [v for v in (0, 0.1, 0.25, 0.5) if v < asked]
        yield custom, [None] * bool(value(custom))
    overrides = value("evaluation.evaluation_config") or {}
    others = {
        name: each for name, each in overrides.items() if not name.endswith("_per_env_runner")
    }
    yield "evaluation.evaluation_config", [others or None] * (others != overrides)
