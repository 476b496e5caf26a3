"""The job's entry point: reserve the bundles, work in them, report, and give them back.

It does not import RLlib, which takes seconds; only the actor in bundle 0 does.
"""

import argparse
import sys

import ray

from trainer.job.actors.env_check import EnvCheckActor
from trainer.job.actors.player import Player
from trainer.job.driver import failures, output
from trainer.job.driver.actor_calls import awaited, relay, setup
from trainer.job.driver.placement import StoppedEarly, placed
from trainer.job.driver.server_monitor import serve
from trainer.job.driver.training import train
from trainer.report.events import Assignment, Ended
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
        ray.init(address="auto", logging_level="warning")
        ended = _KINDS[assignment.kind](assignment, shipper)
    except StoppedEarly:
        ended = Ended(state="stopped")
    except Exception as error:
        ended = failures.explain(error)
    print(f"The job has {ended.state}. {ended.reason}")
    capture.finish()
    shipper.send(ended)
    return 0 if shipper.close() and ended.state != "failed" else 1


def _check(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(EnvCheckActor, assignment, shipper) as (examiner, _):
        setup(examiner, assignment, shipper)
        for stage in (examiner.play, examiner.act):
            shipper.send(awaited(stage.remote(), stop_on=shipper))
    return Ended(state="finished")


def _play(assignment: Assignment, shipper: Shipper) -> Ended:
    options = assignment.options
    with placed(Player, assignment, shipper) as (player, _):
        awaited(player.load.remote(setup(player, assignment, shipper)), stop_on=shipper)
        for seed in range(options["seed"], options["seed"] + options["episodes"]):
            if shipper.stop_requested.is_set():
                raise StoppedEarly
            if assignment.kind == "replay":
                relay(player, Player.replay, shipper, seed=seed, explore=options["explore"])
            else:
                played = player.evaluate.remote(seed, explore=options["explore"])
                shipper.send(awaited(played, stop_on=shipper))
    return Ended(state="finished")


def _export(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(Player, assignment, shipper) as (player, _):
        awaited(player.load.remote(setup(player, assignment, shipper)), stop_on=shipper)
        relay(player, Player.export, shipper)
    return Ended(state="finished")


_KINDS = {
    "train": train,
    "check": _check,
    "evaluate": _play,
    "replay": _play,
    "export": _export,
    "serve": serve,
}
