"""Reserves a job's bundles, and puts its actor in the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from trainer.report.events import BUNDLES_NAME, Assignment
from trainer.report.shipper import Shipper
from trainer.spec.building.bundles import Bundle


class StoppedEarly(Exception):
    """Asked to stop before there was anything to save."""


@contextmanager
def placed(
    actor: type, assignment: Assignment, shipper: Shipper, last: type | None = None
) -> Iterator[tuple[Any, list[str]]]:
    """The actor, and the node of each bundle. With `last`, for the last bundle, two actors."""
    bundles = [Bundle(**each) for each in assignment.bundles]
    if not bundles:
        yield ray.remote(actor).options(num_cpus=0).remote(), []
        return
    needs = [bundle.resources for bundle in bundles]
    group = ray.util.placement_group(needs, strategy=assignment.strategy, name=BUNDLES_NAME)
    try:
        _wait_until_placed(group, shipper)
        for index, bundle in enumerate(bundles):
            print(f"Bundle {index}, {bundle.role}: {bundle.resources}")
        nodes = ray.util.placement_group_table(group)["bundles_to_node_id"]
        made = _in_bundle(actor, group, bundles, 0)
        if last:
            made = (made, _in_bundle(last, group, bundles, len(bundles) - 1))
        yield made, [nodes[i] for i in sorted(nodes)]
    finally:
        ray.util.remove_placement_group(group)  # This ends every actor in it.


def _wait_until_placed(group: PlacementGroup, shipper: Shipper) -> None:
    """Prints what Ray's scheduler says. The page of a job that is slow to start quotes the log."""
    printed = None
    while not group.wait(timeout_seconds=2):
        if shipper.stop_requested.is_set():
            raise StoppedEarly
        state = ray.util.placement_group_table(group)["stats"]["scheduling_state"]
        if state != printed:
            print(f"Ray has not placed the bundles. Its scheduler says {state}.", flush=True)
            printed = state


def _in_bundle(actor: type, group: PlacementGroup, bundles: list[Bundle], index: int) -> Any:
    """RLlib pins its runners to bundles only when it is itself inside the group."""
    custom = dict(bundles[index].resources)
    return (
        ray.remote(actor)
        .options(
            num_cpus=custom.pop("CPU", 0),
            num_gpus=custom.pop("GPU", 0),
            memory=custom.pop("memory", None),
            resources=custom,
            scheduling_strategy=PlacementGroupSchedulingStrategy(
                group, placement_group_bundle_index=index, placement_group_capture_child_tasks=True
            ),
        )
        .remote()
    )
