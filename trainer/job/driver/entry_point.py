"""The job's entry point: reserve the bundles, work in them, report, and give them back.

It does not import RLlib, which takes seconds; only the actor in bundle 0 does.
"""

import argparse
import pkgutil
import sys

import ray

from trainer import ray_internals
from trainer.job.driver import failures, output
from trainer.job.driver.placement import StoppedEarly
from trainer.outputs import announcing, folders
from trainer.outputs.keeper import Keeper
from trainer.report.calls import Assignment
from trainer.report.events import Ended
from trainer.report.job_kinds import JobKind
from trainer.report.link import Refused
from trainer.report.shipper import UNCLAIMED, Shipper
from trainer.user_code import CodeError

_VARIABLES_GONE = "Its variables are no longer stored. Fork it with another source.variables."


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
        print(f"{UNCLAIMED}{refusal}", file=sys.stderr)
        return 1
    capture = output.Capture(shipper)
    keeper = None
    try:
        if assignment.spec.get("source", {}).get("variables") and not assignment.variables:
            raise CodeError(_VARIABLES_GONE)
        if assignment.kind.declaration.joins_ray:
            ray.init(address="auto", logging_level="warning")
        keeper = _keep_files(assignment, shipper)
        drive = pkgutil.resolve_name(assignment.kind.declaration.driver)
        ended = drive(assignment, shipper)
    except StoppedEarly:
        ended = Ended(state="stopped")
    except Exception as error:
        ended = failures.explain(error)
    if keeper:
        keeper.finish()
    print(f"The job has {ended.state}. {ended.reason}")
    capture.finish()
    shipper.send(ended)
    return 0 if shipper.close() and ended.state != "failed" else 1


def _keep_files(assignment: Assignment, shipper: Shipper) -> Keeper | None:
    """Begins to send what the user's code writes. A job that runs none has no folder."""
    folder, is_script = folders.job_folder(), assignment.kind == JobKind.SCRIPT
    if folder is None or not (is_script or assignment.kind == JobKind.TRAIN):
        return None
    if not is_script:
        hook = f"{announcing.__name__}.{announcing.enter_worker.__name__}"
        ray_internals.start_actors_with({}, hook)
    keeper = Keeper(folder, shipper.url, shipper.token, is_script=is_script)
    keeper.start()
    return keeper
