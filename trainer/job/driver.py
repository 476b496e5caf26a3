"""The job's entry point: reserve the bundles, train in them, report, and give them back.

It does not import RLlib, which takes seconds; only the actor in bundle 0 does.
"""

import argparse
import sys
import time
from typing import Any

import ray

from trainer.job import crashes, failures, output
from trainer.job.examiner import Examiner
from trainer.job.main_process import MainProcess
from trainer.job.placement import StoppedEarly, placed
from trainer.report.events import Assignment, Ended, Iteration
from trainer.report.shipper import Refused, Shipper
from trainer.spec import stopping
from trainer.spec.model import Spec

_PROGRESS_EVERY_S = 5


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
        ray.init(address="auto", logging_level="warning")
        ended = _KINDS[assignment.kind](assignment, shipper)
    except StoppedEarly:
        ended = Ended(state="stopped")
    except Exception as error:
        ended = failures.explain(error)
    print(f"The job has {ended.state}. {ended.reason}")
    shipper.send(ended)
    return 0 if shipper.close() and ended.state != "failed" else 1


def _awaited(call: Any, *, stop_on: Shipper | None = None, watch_log: bool = False) -> Any:
    while not ray.wait([call], timeout=0.5)[0]:
        if stop_on and stop_on.stop_requested.is_set():
            raise StoppedEarly
        if watch_log:
            failures.raise_own_crash(output.latest_lines())
    if watch_log:
        failures.raise_own_crash(output.latest_lines())
    return ray.get(call)


def _check(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(Examiner, assignment, shipper) as (examiner, _):
        shipper.send(_awaited(examiner.look.remote(assignment), stop_on=shipper))
        for stage in (examiner.play, examiner.act):
            shipper.send(_awaited(stage.remote(), stop_on=shipper))
    return Ended(state="finished")


def _train(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(MainProcess, assignment, shipper) as (main_process, nodes):
        shipper.send(_awaited(main_process.look.remote(assignment), stop_on=shipper))
        strict = _fails_on_own_errors(Spec(assignment.spec))
        shipper.send(_awaited(main_process.build.remote(nodes), stop_on=shipper, watch_log=strict))
        ended = _iterate(main_process, assignment, shipper)
        shipper.send(ray.get(main_process.save.remote(assignment.checkpoint_folder)))
        return ended


def _fails_on_own_errors(spec: Spec) -> bool:
    """RLlib would restart a remote runner that the user's code crashes, and hide the error."""
    forgiven = ("ignore_env_runner_failures", "restart_failed_sub_environments")
    return bool(spec.code.package) and not any(spec.get(f"fault_tolerance.{n}") for n in forgiven)


def _iterate(main_process: Any, assignment: Assignment, shipper: Shipper) -> Ended:
    spec, watch = Spec(assignment.spec), crashes.CrashWatch()
    stop, strict = spec.stop, _fails_on_own_errors(spec)
    runners = sum(bundle["role"].startswith("env runner") for bundle in assignment.bundles)
    printed_at = -float("inf")
    while not shipper.stop_requested.is_set():
        events = _awaited(main_process.train.remote(), watch_log=strict)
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


_KINDS = {"train": _train, "check": _check}
