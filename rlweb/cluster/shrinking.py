"""Finds the smallest change to a spec that makes it fit: fewest settings, then least taken away."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rlweb.cluster.fit import find_placement
from rlweb.cluster.placement import FreeResources, total
from trainer.spec.building.bundles import Demand, demand_of
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.problems import Changes

Candidates = dict[str, Sequence[Any]]
"""For each setting, the values that ask for less than it does, least first."""

_ROLES = (
    "env_runners.{}_per_env_runner",
    "learners.{}_per_learner",
    "evaluation.{}_per_offline_eval_runner",
    "resources.{}_for_main_process",
)
_MAP_BATCHES = "offline_data.map_batches_kwargs"


def changes_that_fit(
    spec: Spec, demand: Demand, free_by_node: Sequence[FreeResources]
) -> list[Changes]:
    """Returns the changes to the spec that would each make it fit, the smallest first."""

    def demand_after(changes: Changes) -> Demand:
        return demand_of(replace(spec, data=changed(spec.data, changes)))

    def fits(changes: Changes) -> bool:
        smaller = demand_after(changes)
        has_empty_bundle = not all(bundle.resources for bundle in smaller.bundles)
        return not has_empty_bundle and bool(find_placement(smaller, free_by_node))

    def largest_that_fits(path: str, others: Changes) -> Changes:
        """Returns `others` plus this setting's largest value that fits. Its least must fit."""
        values = candidates[path]
        too_much = bisect.bisect(
            values, False, 1, key=lambda value: not fits(others | {path: value})
        )
        return others | {path: values[too_much - 1]}

    def shares_kept(changes: Changes) -> list[float]:
        """Returns the share that is left of each resource, the hardest hit first."""
        needs = total(bundle.resources for bundle in demand_after(changes).everything)
        wanted = total(bundle.resources for bundle in demand.everything)
        return sorted(needs.get(name, 0) / amount for name, amount in wanted.items())

    candidates = {path: values for path, values in _smaller_values(spec, demand) if values}
    if alone := [
        largest_that_fits(path, {}) for path in candidates if fits({path: candidates[path][0]})
    ]:
        return sorted(alone, key=shares_kept, reverse=True)
    changes = {path: values[0] for path, values in candidates.items()}
    if not fits(changes):
        return []
    for path in reversed(candidates):
        if fits(without := {key: value for key, value in changes.items() if key != path}):
            changes = without
    for path in list(changes):
        changes = largest_that_fits(path, changes)
    return [changes]


def _smaller_values(spec: Spec, demand: Demand) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yields each setting that can ask for less, with those values.

    The settings whose change costs a run least come first.
    """
    value = spec.effective
    if demand.strategy != "PACK":
        yield "resources.placement_strategy", ["PACK"]
    if spec.is_offline and value(f"{_MAP_BATCHES}.num_cpus"):
        yield f"{_MAP_BATCHES}.num_cpus", [0]
    for path in (
        *("evaluation.evaluation_num_env_runners", "evaluation.num_offline_eval_runners"),
        *("learners.num_aggregator_actors_per_learner", "env_runners.num_env_runners"),
        "learners.num_learners",
    ):
        needs_one = "evaluation_num" in path and value("evaluation.evaluation_parallel_to_training")
        yield path, range(1 if needs_one else 0, value(path) or 0)
    for role in _ROLES:
        cpus, gpus, custom = map(role.format, ("num_cpus", "num_gpus", "custom_resources"))
        if isinstance(value(cpus), int | float):
            yield cpus, range(1, min(math.ceil(value(cpus)), 10_000))
        if asked := value(gpus):
            # Two learners cannot share a card, so a whole one is never cut into parts.
            whole = range(min(math.ceil(asked), 10_000))
            yield gpus, whole if asked >= 1 else [v for v in (0, 0.1, 0.25, 0.5) if v < asked]
        if value(custom):
            yield custom, [None]
    overrides = value("evaluation.evaluation_config") or {}
    others = {
        name: override
        for name, override in overrides.items()
        if not name.endswith("_per_env_runner")
    }
    if others != overrides:
        yield "evaluation.evaluation_config", [others or None]
