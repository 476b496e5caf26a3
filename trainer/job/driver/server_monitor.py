"""The driver's side of a policy server: it passes on its episodes and its state."""

import time

import ray
from ray.actor import ActorHandle

from trainer.job.actors.policy_server import PolicyServer
from trainer.job.driver.actor_calls import awaited, setup
from trainer.job.driver.placement import placed
from trainer.job.results import in_events
from trainer.report.calls import Assignment
from trainer.report.events import Ended, Episodes, Serving
from trainer.report.shipper import Shipper

_SEND_STATE_EVERY_S = 1


class ServerMonitor:
    def __init__(self, server: ActorHandle, shipper: Shipper) -> None:
        self._server, self._shipper = server, shipper
        self._sent: Serving | None = None
        self._sent_at = -float("inf")

    def poll(self, iteration: int = 0, *, interrupt: bool = False) -> None:
        """Sends the server's state, and its finished episodes as those of `iteration`.

        With `interrupt`, an iteration that is waiting for clients ends now.
        """
        serving, records = ray.get(self._server.report.remote(interrupt=interrupt))
        for group in in_events(records):
            self._shipper.send(Episodes(iteration=iteration, episodes=group))
        if self._sent is None:
            print(f"The policy is served at {serving.url}.")
        if serving != self._sent and time.monotonic() - self._sent_at > _SEND_STATE_EVERY_S:
            self._shipper.send(serving)
            self._sent, self._sent_at = serving, time.monotonic()


def serve(assignment: Assignment, shipper: Shipper) -> Ended:
    with placed(PolicyServer, assignment, shipper) as placement:
        server = placement.actor
        awaited(server.load.remote(setup(server, assignment, shipper)), stop_on=shipper)
        monitor = ServerMonitor(server, shipper)
        monitor.poll()
        while not shipper.stop_requested.wait(0.5):
            monitor.poll()
    return Ended(state="stopped")
