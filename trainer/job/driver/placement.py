"""Reserves a job's bundles, and puts its actor in the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import ray
from ray.actor import ActorHandle
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from trainer.report.calls import Assignment
from trainer.report.events import BUNDLES_NAME
from trainer.report.shipper import Shipper
from trainer.spec.building.bundles import Bundle


class StoppedEarly(Exception):
    """The job was asked to stop before there was anything to save."""


class Placement(NamedTuple):
    actor: ActorHandle
    nodes: list[str]
    """The node of each bundle."""
    last_actor: ActorHandle | None = None


@contextmanager
def placed(
    actor_class: type, assignment: Assignment, shipper: Shipper, last_class: type | None = None
) -> Iterator[Placement]:
    """Reserves the bundles, with an actor in the first, and one of `last_class` in the last."""
    bundles = [Bundle(**fields) for fields in assignment.bundles]
    if not bundles:
        yield Placement(ray.remote(actor_class).options(num_cpus=0).remote(), [])
        return
    needs = [bundle.resources for bundle in bundles]
    group = ray.util.placement_group(needs, strategy=assignment.strategy, name=BUNDLES_NAME)
    try:
        _wait_until_placed(group, shipper)
        for index, bundle in enumerate(bundles):
            print(f"Bundle {index}, {bundle.role}: {bundle.resources}")
        nodes = ray.util.placement_group_table(group)["bundles_to_node_id"]
        actor = _start_actor(actor_class, group, bundles, 0)
        last = _start_actor(last_class, group, bundles, len(bundles) - 1) if last_class else None
        yield Placement(actor, [nodes[index] for index in sorted(nodes)], last)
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


def _start_actor(
    actor_class: type, group: PlacementGroup, bundles: list[Bundle], index: int
) -> ActorHandle:
    """Starts an actor that holds a whole bundle, and whose own actors join the same group.

    RLlib pins its runners to bundles only when it is itself inside the group.
    """
    custom = dict(bundles[index].resources)
    return (
        ray.remote(actor_class)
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
