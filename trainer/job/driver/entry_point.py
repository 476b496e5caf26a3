"""The job's entry point: reserve the bundles, work in them, report, and give them back.

It does not import RLlib, which takes seconds; only the actor in bundle 0 does.
"""

import argparse
import pkgutil
import sys

import ray

from trainer.job.driver import failures, output
from trainer.job.driver.placement import StoppedEarly
from trainer.report.events import Ended
from trainer.report.link import Refused
from trainer.report.shipper import UNCLAIMED, Shipper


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
    try:
        if assignment.kind.declaration.joins_ray:
            ray.init(address="auto", logging_level="warning")
        drive = pkgutil.resolve_name(assignment.kind.declaration.driver)
        ended = drive(assignment, shipper)
    except StoppedEarly:
        ended = Ended(state="stopped")
    except Exception as error:
        ended = failures.explain(error)
    print(f"The job has {ended.state}. {ended.reason}")
    capture.finish()
    shipper.send(ended)
    return 0 if shipper.close() and ended.state != "failed" else 1
