"""The job's entry point: reserve the bundles, train in them, report, and give them back.

It does not import RLlib, which takes seconds; only the actor in bundle 0 does.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from trainer.job import crashes, failures, output
from trainer.job.main_process import MainProcess
from trainer.report.events import Assignment, Ended, Iteration, Waiting
from trainer.report.shipper import Refused, Shipper
from trainer.spec import stopping
from trainer.spec.bundles import Bundle

_PROGRESS_EVERY_S = 5


class StoppedEarly(Exception):
    """Asked to stop before there was anything to save."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m trainer", description="Run one rlweb job.")
    parser.add_argument("url", help="where rlweb listens")
    parser.add_argument("submission_id")
    parser.add_argument("ticket", help="good for one use")
    arguments = parser.parse_args()

    shipper = Shipper(arguments.url)
    try:
        assignment = shipper.claim(arguments.submission_id, arguments.ticket)
    except Refused as refusal:
        print(f"rlweb did not hand out this job: {refusal}", file=sys.stderr)
        return 1
    output.capture(shipper.send)
    try:
        ended = _run(assignment, shipper)
    except StoppedEarly:
        ended = Ended(state="stopped")
    except Exception as error:
        ended = failures.explain(error)
    print(f"The run has {ended.state}. {ended.reason}")
    shipper.send(ended)
    return 0 if shipper.close() and ended.state != "failed" else 1


def _run(assignment: Assignment, shipper: Shipper) -> Ended:
    ray.init(address="auto", logging_level="warning")
    bundles = tuple(Bundle(**each) for each in assignment.bundles)
    with _reserved(bundles, assignment.strategy, shipper) as group:
        main_process = _in_first_bundle(group, bundles[0])
        nodes = ray.util.placement_group_table(group)["bundles_to_node_id"]
        building = main_process.build.remote(assignment, [nodes[i] for i in sorted(nodes)])
        while not ray.wait([building], timeout=0.25)[0]:
            if shipper.stop_requested.is_set():
                raise StoppedEarly
        shipper.send(ray.get(building))
        runners = sum(bundle.kind == "env runner" for bundle in bundles)
        ended = _train(main_process, assignment.spec.get("stop", {}), runners, shipper)
        shipper.send(ray.get(main_process.save.remote(assignment.checkpoint_folder)))
        return ended


@contextmanager
def _reserved(
    bundles: tuple[Bundle, ...], strategy: str, shipper: Shipper
) -> Iterator[PlacementGroup]:
    group = ray.util.placement_group([bundle.resources for bundle in bundles], strategy=strategy)
    try:
        if not group.wait(timeout_seconds=5):
            shipper.send(
                Waiting(reason="Ray has not placed the bundles yet: no nodes have them free.")
            )
            while not group.wait(timeout_seconds=1):
                if shipper.stop_requested.is_set():
                    raise StoppedEarly
        for index, bundle in enumerate(bundles):
            print(f"Bundle {index}, {bundle.role}: {bundle.resources}")
        yield group
    finally:
        ray.util.remove_placement_group(group)  # This ends every actor in it.


def _in_first_bundle(group: PlacementGroup, bundle: Bundle) -> Any:
    """RLlib pins its runners to bundles only when it is itself inside the group."""
    custom = dict(bundle.resources)
    return (
        ray.remote(MainProcess)
        .options(
            num_cpus=custom.pop("CPU", 0),
            num_gpus=custom.pop("GPU", 0),
            memory=custom.pop("memory", None),
            resources=custom,
            scheduling_strategy=PlacementGroupSchedulingStrategy(
                group, placement_group_bundle_index=0, placement_group_capture_child_tasks=True
            ),
        )
        .remote()
    )


def _train(main_process: Any, stop: dict[str, Any], runners: int, shipper: Shipper) -> Ended:
    watch = crashes.CrashWatch()
    printed_at = -float("inf")
    while not shipper.stop_requested.is_set():
        events = ray.get(main_process.train.remote())
        for event in events:
            shipper.send(event)
        latest: Iteration = events[-1]
        reason = stopping.reached(stop, latest.metrics | latest.model_dump(exclude={"metrics"}))
        watch.see(latest.env_steps, latest.metrics, runners)
        if watch.barren >= crashes.PATIENCE or (watch.barren and reason and not latest.env_steps):
            return failures.explain_crashes(output.latest_lines())
        if reason or time.monotonic() - printed_at > _PROGRESS_EVERY_S:
            printed_at = time.monotonic()
            mean = latest.metrics.get("return_mean")
            so_far = "no episode has finished yet" if mean is None else f"mean return {mean:.4g}"
            print(f"Iteration {latest.iteration}: {latest.env_steps:,} env steps, {so_far}")
        if reason:
            return Ended(state="finished", reason=reason)
    return Ended(state="stopped")
