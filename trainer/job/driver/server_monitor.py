"""The driver's side of a policy server: it passes on its episodes and its state."""

import time
from typing import Any

import ray

from trainer.job.actors.policy_server import PolicyServer
from trainer.job.driver.actor_calls import awaited, setup
from trainer.job.driver.placement import placed
from trainer.job.results import in_events
from trainer.report.events import Assignment, Ended, Episodes, Serving
from trainer.report.shipper import Shipper

_TELL_EVERY_S = 1


class ServerMonitor:
    def __init__(self, server: Any, shipper: Shipper) -> None:
        self._server, self._shipper = server, shipper
        self._told: Serving | None = None
        self._told_at = -float("inf")

    def attend(self, iteration: int = 0, *, interrupt: bool = False) -> None:
        """Episodes that have ended go under that iteration."""
        serving, records = ray.get(self._server.report.remote(interrupt=interrupt))
        for some in in_events(records):
            self._shipper.send(Episodes(iteration=iteration, episodes=some))
        if self._told is None:
            print(f"The policy is served at {serving.url}.")
        if serving != self._told and time.monotonic() - self._told_at > _TELL_EVERY_S:
            self._shipper.send(serving)
            self._told, self._told_at = serving, time.monotonic()


def serve(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(PolicyServer, assignment, shipper) as (server, _):
        awaited(server.load.remote(setup(server, assignment, shipper)), stop_on=shipper)
        monitor = ServerMonitor(server, shipper)
        monitor.attend()
        while not shipper.stop_requested.wait(0.5):
            monitor.attend()
    return Ended(state="stopped")
